//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/stipend/stipend/test/rig"
)

// sizes are those of the database at a moment.
type sizes struct {
	// rows are by the name of a table, and bytes by that of a table or an index.
	rows, bytes map[string]int64
}

const questionLog = "questions"

// texts are the tables of stored conversations. They grow with what people write, up to each person's total.
var texts = []string{"conversations", "conversation_turns", "result_parts", "events"}

func (o *outcome) noteSizes(ctx context.Context, d *deployment) error {
	var s sizes
	var counts string
	err := d.primary.Query(ctx, rig.Database, `SELECT json_object_agg(relname, pg_table_size(oid)),
		string_agg(format('SELECT %L, count(*) FROM %1$I', relname), ' UNION ALL ') FILTER (WHERE relkind = 'r')
		FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'i')`, &s.bytes, &counts)
	if err == nil {
		err = d.primary.Query(ctx, rig.Database, "SELECT json_object_agg(name, n) FROM ("+counts+") t (name, n)", &s.rows)
	}
	o.sizes = append(o.sizes, s)
	return err
}

// checkGrowth checks that in the run's second half no table or index grew by a greater factor than the log's rows.
func (r *report) checkGrowth() {
	const (
		mib = 1 << 20
		// What grows by less than noticeable is passed over, and an index may be a tenth emptier at one moment than at another.
		noticeable, slack = 2 * mib, 1.1
	)
	half, end := r.sizes[len(r.sizes)/2], r.sizes[len(r.sizes)-1]
	factor := float64(end.rows[questionLog]) / float64(half.rows[questionLog])
	r.addLine("Rows of the log", "%d halfway, %d at the end: %.2f times", half.rows[questionLog], end.rows[questionLog], factor)
	for _, name := range slices.SortedFunc(maps.Keys(end.bytes), func(a, b string) int { return cmp.Compare(end.bytes[b], end.bytes[a]) }) {
		from, to := float64(half.bytes[name]), float64(end.bytes[name])
		if to >= mib {
			rows := ""
			if n, isTable := end.rows[name]; isTable {
				rows = fmt.Sprintf("; %d and %d rows", half.rows[name], n)
			}
			r.addLine("  "+name, "%.1f and %.1f MiB: %.2f times; %.0f bytes for each row of the log%s", from/mib, to/mib, to/from, to/float64(end.rows[questionLog]), rows)
		}
		if r.timed && to-from > noticeable && to/from > factor*slack && !slices.Contains(texts, name) {
			r.breach("%s grew %.2f times, and the log %.2f times", name, to/from, factor)
		}
	}
}
