-- A turn's result is stored in parts, so that a step writes only what it adds.

-- +goose Up

ALTER TABLE turns RENAME TO conversation_turns;
-- The event with which the result was last saved, or an earlier one.
ALTER TABLE conversation_turns ADD COLUMN saved_event bigint NOT NULL DEFAULT 0;

-- A turn's `result`, followed by its parts in order, is one encoded Finished. Part 0
-- of a message has its length, and is the only one that is ever written again.
CREATE TABLE result_parts (
    conversation uuid NOT NULL,
    first_event  bigint NOT NULL,
    message      integer NOT NULL,
    part         integer NOT NULL,
    data         bytea NOT NULL,
    PRIMARY KEY (conversation, first_event, message, part),
    FOREIGN KEY (conversation, first_event) REFERENCES conversation_turns ON DELETE CASCADE
);

-- Replicas of v1 read and write results whole, through this view and its trigger.
-- Nothing else uses them, so they can go once no such replica is supported.
CREATE VIEW turns AS
SELECT t.conversation, t.first_event, t.id, t.request_id, t.assistant, t.effort, t.message,
       t.result || (SELECT coalesce(string_agg(p.data, ''::bytea ORDER BY p.message, p.part), '') FROM result_parts p
                    WHERE p.conversation = t.conversation AND p.first_event = t.first_event) AS result,
       t.failure
FROM conversation_turns t;

-- +goose StatementBegin
CREATE FUNCTION save_whole_result() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM result_parts WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    UPDATE conversation_turns SET result = NEW.result, failure = NEW.failure
    WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    RETURN NEW;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER save_whole_result INSTEAD OF UPDATE ON turns FOR EACH ROW EXECUTE FUNCTION save_whole_result();
