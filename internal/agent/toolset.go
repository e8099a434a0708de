package agent

import (
	"context"
	"reflect"
	"time"
)

// A toolset is the modes that are in force, with their servers' tools.
type toolset struct {
	configured Modes
	modes      []*Mode
	boxes      map[*ToolServer]*toolbox
	// stop ends the listing of tools. A run that still has one of the modes goes on with the last list.
	stop context.CancelFunc
}

// with returns copies of the modes that find their tools in these boxes.
func (m Modes) with(boxes map[*ToolServer]*toolbox) (modes []*Mode) {
	for _, mode := range m.Modes {
		own := *mode
		own.boxes = boxes
		modes = append(modes, &own)
	}
	return modes
}

// Reload puts other modes in force. Runs in flight keep theirs. One goroutine at a time may call it, before Close.
func (a *Agent) Reload(modes Modes) {
	before := a.current.Load()
	if before == nil {
		before = &toolset{stop: func() {}}
	} else if reflect.DeepEqual(before.configured, modes) {
		return
	}
	listing, stop := context.WithCancel(a.running)
	boxes := map[*ToolServer]*toolbox{}
	for _, server := range modes.Servers {
		box := newToolbox(server, a.transport, a.log)
		for former, formerBox := range before.boxes {
			if former.URL.String() == server.URL.String() && formerBox.tools.Load() != nil {
				box.tools.Store(formerBox.tools.Load())
				box.warmUntil = time.Time{}
			}
		}
		boxes[server] = box
		a.workers.Go(func() { box.keepListing(listing, modes.Modes) })
	}
	a.current.Store(&toolset{configured: modes, modes: modes.with(boxes), boxes: boxes, stop: stop})
	before.stop()
}
