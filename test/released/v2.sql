-- Never edit this file. Ada's pseudonym is 5aeabdcc8f2ae17847066c0e9dd2385c. Dora's sealed call is stp_tRRx7eKTr5qyEwNXQ6-8WA_call_8.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.add_deleted_use(date, text, bigint, bigint, bigint, bigint, bigint, bigint, bigint, bigint, bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
BEGIN
    INSERT INTO deleted_use AS u VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
    ON CONFLICT (day, assistant, writer) DO UPDATE
    SET estimated_requests = u.estimated_requests + $4, rejected_requests = u.rejected_requests + $5,
        input_tokens = u.input_tokens + $6, output_tokens = u.output_tokens + $7, cached_tokens = u.cached_tokens + $8,
        cache_write_tokens = u.cache_write_tokens + $9, reasoning_tokens = u.reasoning_tokens + $10, credit_micros = u.credit_micros + $11;
    RETURN true;
END
$_$;
CREATE FUNCTION public.block_key(secret bytea, subject text) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$
    SELECT sha256(secret || convert_to(subject, 'UTF8'))
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.blocks (
    key bytea NOT NULL,
    blocked_at timestamp with time zone NOT NULL
);
CREATE FUNCTION public.block_of(subject text) RETURNS SETOF public.blocks
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM blocks WHERE key = block_key((SELECT pseudonym_key FROM instance WHERE single), subject)
$$;
CREATE FUNCTION public.charge_credit(hold uuid, who uuid, on_day date, plan text, admitted_at timestamp with time zone, cost bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    first_day date := date_trunc('month', on_day::timestamp);
    -- What the limits still cover. It is NULL without any, and negative past one.
    room bigint;
    due bigint;
    part bigint;
    paid bigint := 0;
    c record;
BEGIN
    SELECT least(
        coalesce(p.daily_cost_micros, pl.daily_cost_micros) + charged.by_day
            - (SELECT coalesce(sum(f.cost_micros), 0) FROM figures f WHERE f.account = who AND f.day = on_day),
        coalesce(p.monthly_cost_micros, pl.monthly_cost_micros) + charged.by_month
            - (SELECT coalesce(sum(m.cost_micros), 0) FROM monthly_use m WHERE m.account = who AND m.month = first_day))
    INTO room
    FROM people p LEFT JOIN plans pl ON pl.id = plan, (
        SELECT coalesce(sum(cost_micros) FILTER (WHERE day = on_day), 0) AS by_day, coalesce(sum(cost_micros), 0) AS by_month
        FROM credit_charges WHERE account = who AND day >= first_day AND day < (first_day + interval '1 month')::date
    ) charged
    WHERE p.account = who;
    IF cost > 0 THEN
        due := CASE WHEN room IS NULL THEN 0 ELSE greatest(cost - greatest(room, 0), 0) END;
    ELSE
        due := CASE WHEN room IS NULL THEN cost ELSE least(cost - least(room, 0), 0) END;
    END IF;
    IF due = 0 THEN
        RETURN 0;
    END IF;
    FOR c IN
        SELECT id, most FROM (
            SELECT k.id, k.cost_micros - k.spent_micros AS most,
                   row_number() OVER (ORDER BY k.revoked_at IS NOT NULL, k.expires_at, k.added_at, k.id) AS place
            FROM credits k
            WHERE due > 0 AND k.account = who AND coalesce(k.expires_at, 'infinity') > admitted_at
              AND (k.revoked_at IS NULL OR hold = ANY(k.in_flight))
            UNION ALL
            SELECT k.id, ch.cost_micros, -row_number() OVER (ORDER BY k.revoked_at IS NULL, k.expires_at, k.added_at, k.id)
            FROM credit_charges ch JOIN credits k ON k.account = who AND k.id = ch.credit
            WHERE due < 0 AND ch.account = who AND ch.day = on_day
        ) payers WHERE most > 0 ORDER BY place
    LOOP
        part := greatest(least(due - paid, c.most), -c.most);
        UPDATE credits SET spent_micros = spent_micros + part WHERE account = who AND id = c.id;
        INSERT INTO credit_charges AS ch VALUES (who, on_day, c.id, part)
        ON CONFLICT (account, day, credit) DO UPDATE SET cost_micros = ch.cost_micros + part;
        paid := paid + part;
        EXIT WHEN paid = due;
    END LOOP;
    RETURN paid;
END
$$;
CREATE FUNCTION public.end_agreement_for_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO past_agreements (account, host, agreed_at, withdrawn_at, revoked)
    SELECT p.account, OLD.host, OLD.agreed_at, now(), current_query() NOT LIKE '%host%' FROM people p WHERE p.account = OLD.account;
    RETURN NULL;
END
$$;
CREATE FUNCTION public.fence_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (
        SELECT FROM people p WHERE p.account = NEW.account
          AND (EXISTS (SELECT FROM plan_of(p, now())) OR EXISTS (SELECT FROM group_of(p)) OR EXISTS (SELECT FROM block_of(p.subject))
               OR EXISTS (SELECT FROM live_credits(p.account, now()) c WHERE c.spent_micros < c.cost_micros))
    ) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END
$$;
CREATE TABLE public.people (
    account uuid NOT NULL,
    subject text NOT NULL COLLATE pg_catalog."C",
    handle text NOT NULL,
    handle_key text NOT NULL COLLATE pg_catalog."C",
    handle_given boolean NOT NULL,
    welcomed boolean DEFAULT false NOT NULL,
    daily_cost_micros bigint,
    monthly_cost_micros bigint,
    daily_tokens bigint,
    monthly_tokens bigint,
    assigned_plan text COLLATE pg_catalog."C",
    assigned_until timestamp with time zone,
    assigned_group text COLLATE pg_catalog."C",
    claimed_plans text[] DEFAULT '{}'::text[] NOT NULL,
    claimed_groups text[] DEFAULT '{}'::text[] NOT NULL,
    claimed_at timestamp with time zone,
    claimed_until timestamp with time zone,
    CONSTRAINT limits_not_negative CHECK ((LEAST(daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens) >= 0))
);
CREATE FUNCTION public.group_id_of(p public.people) RETURNS TABLE(id text)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(p.assigned_group, CASE WHEN p.claimed_groups <> '{}' THEN (SELECT id FROM group_of(p)) END)
$$;
CREATE TABLE public.groups (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    daily_cost_micros bigint,
    monthly_cost_micros bigint,
    daily_tokens bigint,
    monthly_tokens bigint
);
CREATE FUNCTION public.group_of(p public.people) RETURNS SETOF public.groups
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM groups WHERE id = ANY(p.assigned_group || p.claimed_groups)
    ORDER BY array_position(p.assigned_group || p.claimed_groups, id) LIMIT 1
$$;
CREATE FUNCTION public.lapse_for_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    h holds;
    -- No other transaction has this writer now, so these rows are no one else's to wait for.
    own bigint := -pg_backend_pid();
BEGIN
    SELECT * INTO h FROM holds WHERE id = NEW.id AND admitted_at IS NOT NULL;
    IF NOT FOUND THEN
        RETURN NEW;
    END IF;
    NEW.plan_id := h.plan_id;
    NEW.group_id := h.group_id;
    NEW.admitted_at := h.admitted_at;
    PERFORM charge_credit(h.id, h.account, h.day, h.plan_id, h.admitted_at, h.estimated_cost_micros);
    INSERT INTO instance_use AS u VALUES (h.day, h.assistant, own, 0, 0, 0, -h.cost_micros)
    ON CONFLICT (day, assistant, writer) DO UPDATE SET held_micros = u.held_micros + excluded.held_micros;
    INSERT INTO pool_use AS u
    SELECT k.*, own, h.estimated_input_tokens + h.estimated_output_tokens, h.estimated_cost_micros, -h.tokens, -h.cost_micros
    FROM pools_of(h.plan_id, h.group_id, h.day) k
    ON CONFLICT (kind, pool, monthly, start, writer) DO UPDATE
    SET tokens = u.tokens + excluded.tokens, cost_micros = u.cost_micros + excluded.cost_micros,
        held_tokens = u.held_tokens + excluded.held_tokens, held_micros = u.held_micros + excluded.held_micros;
    RETURN NEW;
END
$$;
CREATE TABLE public.credits (
    account uuid NOT NULL,
    cost_micros bigint NOT NULL,
    spent_micros bigint DEFAULT 0 NOT NULL,
    added_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    id text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    in_flight uuid[],
    CONSTRAINT credit_not_overdrawn CHECK (((spent_micros >= 0) AND (spent_micros <= cost_micros)))
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.01');
CREATE FUNCTION public.live_credits(who uuid, at timestamp with time zone) RETURNS SETOF public.credits
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM credits WHERE account = who AND coalesce(expires_at, 'infinity') > at AND revoked_at IS NULL
$$;
CREATE FUNCTION public.log_for_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    noted text := split_part(split_part(current_setting('stipend.v1_holds', true), E'\n' || NEW.account, 2), E'\n', 1);
    h holds := jsonb_populate_record(NULL::holds, nullif(noted, '')::jsonb);
    added_input bigint := NEW.input_tokens - coalesce(OLD.input_tokens, 0);
    added_output bigint := NEW.output_tokens - coalesce(OLD.output_tokens, 0);
    added_cost bigint := NEW.cost_micros - coalesce(OLD.cost_micros, 0);
    credit_paid bigint := 0;
BEGIN
    IF h.id IS NULL THEN
        RETURN NULL;
    END IF;
    IF h.admitted_at IS NOT NULL THEN -- lapse_for_v1 may have charged credit for it
        credit_paid := (SELECT coalesce(sum(c.cost_micros), 0) FROM credit_charges c WHERE c.account = h.account AND c.day = h.day)
                     - (SELECT coalesce(sum(q.credit_micros), 0) FROM questions q WHERE q.account = h.account AND q.day = h.day);
    END IF;
    INSERT INTO questions AS q (account, day, id, asked_at, assistant, model, host, label, plan_id, group_id, prices, asked_by, request_key,
                                outcome, rejected, provider_request_id, requests, estimated_requests, input_tokens, output_tokens,
                                cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros)
    VALUES (h.account, h.day, h.id, coalesce(h.admitted_at, moment_in(h.day)), h.assistant, h.model, h.host, h.label,
            coalesce(h.plan_id, ''), coalesce(h.group_id, ''), h.prices, h.asked_by, h.request_key,
            CASE WHEN h.admitted_at IS NULL THEN 'UNKNOWN' ELSE 'INTERRUPTED' END, (added_input, added_output, added_cost) = (0, 0, 0), '',
            NEW.requests - coalesce(OLD.requests, 0), NEW.estimated_requests - coalesce(OLD.estimated_requests, 0), added_input, added_output,
            NEW.cached_tokens - coalesce(OLD.cached_tokens, 0), NEW.cache_write_tokens - coalesce(OLD.cache_write_tokens, 0),
            NEW.reasoning_tokens - coalesce(OLD.reasoning_tokens, 0), added_cost, credit_paid)
    ON CONFLICT (account, day, id) DO UPDATE
    SET outcome = excluded.outcome, rejected = (q.input_tokens + added_input, q.output_tokens + added_output, q.cost_micros + added_cost) = (0, 0, 0),
        requests = q.requests + excluded.requests, estimated_requests = q.estimated_requests + excluded.estimated_requests,
        input_tokens = q.input_tokens + added_input, output_tokens = q.output_tokens + added_output, cost_micros = q.cost_micros + added_cost,
        cached_tokens = excluded.cached_tokens, cache_write_tokens = excluded.cache_write_tokens, reasoning_tokens = excluded.reasoning_tokens;
    RETURN NULL;
END
$$;
CREATE FUNCTION public.moment_in(day date) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT least(greatest(now(), day::timestamp AT TIME ZONE 'UTC'), (day + time '23:59:59') AT TIME ZONE 'UTC')
$$;
CREATE FUNCTION public.note_hold_for_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('stipend.v1_holds', concat(E'\n', OLD.account, to_jsonb(OLD), current_setting('stipend.v1_holds', true)), true);
    RETURN NULL;
END
$$;
CREATE FUNCTION public.plan_id_of(p public.people, at timestamp with time zone) RETURNS TABLE(id text)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        CASE WHEN p.assigned_until <= at THEN NULL ELSE p.assigned_plan END,
        CASE WHEN p.claimed_plans[1] IN (SELECT id FROM plans) THEN p.claimed_plans[1]
             WHEN cardinality(p.claimed_plans) > 1 THEN (SELECT id FROM plan_of(p, at)) END,
        (SELECT default_plan FROM instance WHERE single))
$$;
CREATE TABLE public.plans (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    assistants text[] NOT NULL,
    daily_cost_micros bigint,
    monthly_cost_micros bigint,
    daily_tokens bigint,
    monthly_tokens bigint,
    shared_daily_cost_micros bigint,
    shared_monthly_cost_micros bigint,
    shared_daily_tokens bigint,
    shared_monthly_tokens bigint,
    max_output_tokens bigint NOT NULL,
    modes text[] NOT NULL,
    modes_only boolean NOT NULL
);
CREATE FUNCTION public.plan_of(p public.people, at timestamp with time zone) RETURNS SETOF public.plans
    LANGUAGE sql STABLE
    AS $$
    SELECT plans.* FROM plans, (
        SELECT CASE WHEN p.assigned_until <= at THEN NULL ELSE p.assigned_plan END
               || p.claimed_plans || (SELECT default_plan FROM instance WHERE single) AS ids
    ) wanted
    WHERE id = ANY(ids) ORDER BY array_position(ids, id) LIMIT 1
$$;
CREATE FUNCTION public.pools_of(plan_id text, group_id text, day date) RETURNS TABLE(kind text, pool text, monthly boolean, start date)
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM (VALUES ('plan', plan_id, false, day), ('plan', plan_id, true, date_trunc('month', day::timestamp)::date),
                          ('group', group_id, false, day), ('group', group_id, true, date_trunc('month', day::timestamp)::date)) v
    WHERE column2 IS NOT NULL
$$;
CREATE FUNCTION public.save_whole_result() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM result_parts WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    UPDATE conversation_turns SET result = NEW.result, failure = NEW.failure
    WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    RETURN NEW;
END
$$;
CREATE TABLE public.agreements (
    account uuid NOT NULL,
    host text NOT NULL COLLATE pg_catalog."C",
    agreed_at timestamp with time zone NOT NULL
);
CREATE TABLE public.alerts (
    key text NOT NULL COLLATE pg_catalog."C",
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    account uuid,
    body text NOT NULL,
    raised_at timestamp with time zone NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now(),
    delivered_at timestamp with time zone,
    result text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.allowances (
    assistant text NOT NULL COLLATE pg_catalog."C",
    set_up text NOT NULL,
    hidden_tokens bigint NOT NULL,
    tool_tokens bigint NOT NULL,
    writes_cache boolean NOT NULL,
    raised_at timestamp with time zone NOT NULL
);
CREATE TABLE public.conversation_turns (
    conversation uuid NOT NULL,
    first_event bigint NOT NULL,
    id uuid NOT NULL,
    request_id text NOT NULL COLLATE pg_catalog."C",
    assistant text NOT NULL COLLATE pg_catalog."C",
    effort integer NOT NULL,
    message bytea NOT NULL,
    result bytea DEFAULT '\x'::bytea NOT NULL,
    failure text DEFAULT ''::text NOT NULL,
    saved_event bigint DEFAULT 0 NOT NULL,
    label text DEFAULT ''::text NOT NULL,
    max_output_tokens bigint,
    min_output_tokens bigint DEFAULT 0 NOT NULL,
    wait_ms bigint,
    controls bytea
);
CREATE TABLE public.conversations (
    id uuid NOT NULL,
    account uuid NOT NULL,
    title text NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    mode text NOT NULL,
    system bytea NOT NULL,
    archived boolean DEFAULT false NOT NULL,
    state text DEFAULT 'idle'::text NOT NULL,
    runner uuid,
    lease_until timestamp with time zone,
    permission bytea,
    allowed_tools text[] DEFAULT '{}'::text[] NOT NULL,
    last_event bigint DEFAULT 0 NOT NULL,
    bytes bigint DEFAULT 0 NOT NULL,
    created_at timestamp with time zone NOT NULL,
    touched_at timestamp with time zone NOT NULL,
    drop_old_turns boolean DEFAULT false NOT NULL,
    idle_stops bigint DEFAULT 0 NOT NULL,
    CONSTRAINT permission_while_waiting CHECK (((permission IS NOT NULL) = (state = 'waiting'::text))),
    CONSTRAINT runner_while_thinking CHECK (((runner IS NOT NULL) = (state = 'thinking'::text))),
    CONSTRAINT state_is_known CHECK ((state = ANY (ARRAY['idle'::text, 'thinking'::text, 'waiting'::text, 'error'::text])))
)
WITH (fillfactor='80');
CREATE TABLE public.credit_charges (
    account uuid NOT NULL,
    day date NOT NULL,
    credit text NOT NULL COLLATE pg_catalog."C",
    cost_micros bigint NOT NULL
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE public.deleted_use (
    day date NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    writer bigint NOT NULL,
    estimated_requests bigint NOT NULL,
    rejected_requests bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    credit_micros bigint NOT NULL
);
CREATE TABLE public.events (
    conversation uuid NOT NULL,
    number bigint NOT NULL,
    event bytea NOT NULL
);
CREATE TABLE public.figures (
    account uuid NOT NULL,
    day date NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    requests bigint NOT NULL,
    estimated_requests bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint DEFAULT 0 NOT NULL,
    cache_write_tokens bigint DEFAULT 0 NOT NULL,
    reasoning_tokens bigint DEFAULT 0 NOT NULL,
    cost_micros bigint NOT NULL
)
WITH (fillfactor='90');
CREATE TABLE public.grants (
    account uuid NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    granted_at timestamp with time zone NOT NULL
);
CREATE TABLE public.holds (
    id uuid NOT NULL,
    account uuid,
    day date NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    tokens bigint NOT NULL,
    cost_micros bigint NOT NULL,
    estimated_input_tokens bigint NOT NULL,
    estimated_output_tokens bigint NOT NULL,
    estimated_cost_micros bigint NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    plan_id text COLLATE pg_catalog."C",
    group_id text COLLATE pg_catalog."C",
    admitted_at timestamp with time zone,
    model text DEFAULT ''::text NOT NULL,
    host text DEFAULT ''::text NOT NULL,
    label text DEFAULT ''::text NOT NULL,
    prices text DEFAULT ''::text NOT NULL,
    asked_by text DEFAULT ''::text NOT NULL,
    request_key uuid,
    writer bigint,
    estimated_at timestamp with time zone,
    output_speed double precision DEFAULT 0 NOT NULL,
    output_room bigint DEFAULT 0 NOT NULL,
    output_price double precision DEFAULT 0 NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', vacuum_truncate='false');
CREATE TABLE public.instance (
    single boolean DEFAULT true NOT NULL,
    currency text NOT NULL,
    pseudonym_key bytea NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    daily_cap_micros bigint,
    monthly_cap_micros bigint,
    default_assistants text[] DEFAULT '{}'::text[] NOT NULL,
    default_daily_cost_micros bigint,
    default_monthly_cost_micros bigint,
    default_daily_tokens bigint,
    default_monthly_tokens bigint,
    default_plan text COLLATE pg_catalog."C",
    paused_assistants text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT instance_is_single CHECK (single)
);
CREATE TABLE public.instance_use (
    day date NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    writer bigint NOT NULL,
    requests bigint NOT NULL,
    tokens bigint NOT NULL,
    cost_micros bigint NOT NULL,
    held_micros bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.lapsed_holds (
    id uuid NOT NULL,
    account uuid,
    day date NOT NULL,
    assistant text NOT NULL COLLATE pg_catalog."C",
    estimated_input_tokens bigint NOT NULL,
    estimated_output_tokens bigint NOT NULL,
    estimated_cost_micros bigint NOT NULL,
    lapsed_at timestamp with time zone DEFAULT now() NOT NULL,
    plan_id text COLLATE pg_catalog."C",
    group_id text COLLATE pg_catalog."C",
    admitted_at timestamp with time zone
);
CREATE TABLE public.monthly_use (
    account uuid NOT NULL,
    month date NOT NULL,
    tokens bigint NOT NULL,
    cost_micros bigint NOT NULL,
    labels text[] DEFAULT '{}'::text[] NOT NULL
)
WITH (fillfactor='90');
CREATE TABLE public.past_agreements (
    account uuid NOT NULL,
    number bigint NOT NULL,
    host text NOT NULL COLLATE pg_catalog."C",
    agreed_at timestamp with time zone NOT NULL,
    withdrawn_at timestamp with time zone NOT NULL,
    revoked boolean NOT NULL
);
ALTER TABLE public.past_agreements ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.past_agreements_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.pool_use (
    kind text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL COLLATE pg_catalog."C",
    monthly boolean NOT NULL,
    start date NOT NULL,
    writer bigint NOT NULL,
    tokens bigint DEFAULT 0 NOT NULL,
    cost_micros bigint DEFAULT 0 NOT NULL,
    held_tokens bigint NOT NULL,
    held_micros bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.questions (
    account uuid NOT NULL,
    id uuid NOT NULL,
    day date NOT NULL,
    requests smallint NOT NULL,
    estimated_requests smallint NOT NULL,
    asked_at timestamp with time zone NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    cost_micros bigint NOT NULL,
    credit_micros bigint NOT NULL,
    request_key uuid,
    rejected boolean NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    assistant text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL COLLATE pg_catalog."C",
    plan_id text NOT NULL COLLATE pg_catalog."C",
    group_id text NOT NULL COLLATE pg_catalog."C",
    prices text NOT NULL,
    provider_request_id text NOT NULL,
    asked_by text NOT NULL,
    prefix_key uuid,
    opening_key uuid,
    audio_tokens bigint DEFAULT 0 NOT NULL,
    audio_seconds bigint DEFAULT 0 NOT NULL
)
WITH (autovacuum_vacuum_insert_scale_factor='0.01', autovacuum_vacuum_cost_delay='10');
CREATE TABLE public.refusals (
    account uuid NOT NULL,
    day date NOT NULL,
    reason text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    limit_name text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL,
    first_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone NOT NULL
)
WITH (fillfactor='90');
CREATE TABLE public.result_parts (
    conversation uuid NOT NULL,
    first_event bigint NOT NULL,
    message integer NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.sealed_reasoning (
    account uuid NOT NULL,
    id uuid NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    sealed bytea NOT NULL
);
ALTER TABLE ONLY public.sealed_reasoning ALTER COLUMN sealed SET STORAGE EXTERNAL;
CREATE TABLE public.stipend_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.stipend_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.stipend_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.turns AS
 SELECT t.conversation,
    t.first_event,
    t.id,
    t.request_id,
    t.assistant,
    t.effort,
    t.message,
    (t.result || ( SELECT COALESCE(string_agg(p.data, '\x'::bytea ORDER BY p.message, p.part), '\x'::bytea) AS "coalesce"
           FROM public.result_parts p
          WHERE ((p.conversation = t.conversation) AND (p.first_event = t.first_event)))) AS result,
    t.failure
   FROM public.conversation_turns t;
CREATE TABLE public.waiters (
    account uuid NOT NULL,
    id uuid NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL COLLATE pg_catalog."C",
    tokens bigint NOT NULL,
    cost_micros bigint NOT NULL,
    lease_until timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='500', vacuum_truncate='false');
CREATE TABLE public.writers (
    writer bigint NOT NULL,
    seen_at timestamp with time zone NOT NULL
)
WITH (fillfactor='30');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'anthropic.test', '2026-09-30 23:59:59+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'ollama', '2026-09-30 23:59:59+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', 'ollama', '2026-10-25 22:00:00+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 'anthropic.test', '2026-10-25 22:00:00+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 'ollama', '2026-10-25 22:00:00+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('e7ff535b-8131-4409-958c-c1d0b5aceba4', 'anthropic.test', '2026-10-25 22:00:00+00');
INSERT INTO public.agreements (account, host, agreed_at) VALUES ('557bb50b-c111-427f-9c7a-3fabdda06fac', 'ollama', '2026-10-25 22:00:00+00');
INSERT INTO public.alerts (key, id, account, body, raised_at, attempts, due_at, delivered_at, result) VALUES ('limit.near person 1c9c37d2-2376-473c-b22a-ebd327d0414f daily_cost_micros 2026-10-25', '29613466-a871-4a3e-87ad-9f3af14a9e16', '1c9c37d2-2376-473c-b22a-ebd327d0414f', '{"type":"limit.near","timestamp":"2026-10-25T22:00:00Z","data":{"scope":"person","limit":"daily_cost_micros","account":"1c9c37d2-2376-473c-b22a-ebd327d0414f","subject":"dora","credit_micros":514000,"period":"2026-10-25","amount":5000,"used":5000,"resets_at":"2026-10-26T00:00:00Z"}}', '2026-10-25 22:00:00+00', 1, NULL, '2027-01-01 01:33:38.856473+00', 'HTTP 200');
INSERT INTO public.alerts (key, id, account, body, raised_at, attempts, due_at, delivered_at, result) VALUES ('limit.reached person 1c9c37d2-2376-473c-b22a-ebd327d0414f daily_cost_micros 2026-10-25', '9cd9cebe-7dda-4451-84c3-f43ebfb1464e', '1c9c37d2-2376-473c-b22a-ebd327d0414f', '{"type":"limit.reached","timestamp":"2026-10-25T22:00:00Z","data":{"scope":"person","limit":"daily_cost_micros","account":"1c9c37d2-2376-473c-b22a-ebd327d0414f","subject":"dora","credit_micros":514000,"period":"2026-10-25","amount":5000,"used":5000,"resets_at":"2026-10-26T00:00:00Z"}}', '2026-10-25 22:00:00+00', 1, NULL, '2027-01-01 01:33:38.864171+00', 'HTTP 200');
INSERT INTO public.allowances (assistant, set_up, hidden_tokens, tool_tokens, writes_cache, raised_at) VALUES ('claude', 'anthropic anthropic.test claude-test  0', 1023, 0, false, '2026-09-30 23:59:59+00');
INSERT INTO public.allowances (assistant, set_up, hidden_tokens, tool_tokens, writes_cache, raised_at) VALUES ('local', 'openai ollama llama-test  0', 523, 0, false, '2026-10-25 22:00:00+00');
INSERT INTO public.blocks (key, blocked_at) VALUES ('\xff119bd00069f512c1dfef6d2699388e8bdbe66748457e443eaa72d35538aab1', '2026-10-25 22:00:00+00');
INSERT INTO public.blocks (key, blocked_at) VALUES ('\x3c169b9aa585d83f12d0ec5eb4cfe5270ea5172aa77b38d60c6e981809017d8a', '2026-10-25 22:00:00+00');
INSERT INTO public.conversation_turns (conversation, first_event, id, request_id, assistant, effort, message, result, failure, saved_event, label, max_output_tokens, min_output_tokens, wait_ms, controls) VALUES ('81f4bab5-7ee5-44e8-ae6c-5adf3f2c8b3c', 1, '4c38a09b-2be4-4517-ba8e-79576dcaa995', '9e834418-f951-4e20-9e14-926d6db850ef', 'claude', 0, '\x080112060a044c6f6f6b121212100a09696d6167652f706e671203706e67', '\x', 'PROVIDER_FAILED', 3, '', NULL, 0, NULL, '\x');
INSERT INTO public.conversation_turns (conversation, first_event, id, request_id, assistant, effort, message, result, failure, saved_event, label, max_output_tokens, min_output_tokens, wait_ms, controls) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 'f377f6a5-82f4-4a84-a54a-2ef6edf046fb', '89f5a08c-bcc6-4f1a-a87e-ad48a517926c', 'claude', 0, '\x0801120e0a0c5768617420697320e78cab3f', '\x10011a0708c801101418002084072a1a0a0b636c617564652d746573741a056d73675f3122041092ee46320608b8081090023a0608b8081090025206636c61756465', '', 9, '', NULL, 0, NULL, '\x');
INSERT INTO public.conversation_turns (conversation, first_event, id, request_id, assistant, effort, message, result, failure, saved_event, label, max_output_tokens, min_output_tokens, wait_ms, controls) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 10, 'ed1774fd-cddf-4c2f-bab0-a4ac5013fc63', 'ab1bf343-125e-4ff7-94ac-7d63c7bf38ca', 'claude', 0, '\x080112050a03506179', '\x10021a060864100a180020c2032a1a0a0b636c617564652d746573741a056d73675f312204108ad018320608fa0b10fe023a0608fa0b10fe025206636c61756465', '', 11, '', NULL, 0, NULL, '\x');
INSERT INTO public.conversations (id, account, title, assistant, mode, system, archived, state, runner, lease_until, permission, allowed_tools, last_event, bytes, created_at, touched_at, drop_old_turns, idle_stops) VALUES ('81f4bab5-7ee5-44e8-ae6c-5adf3f2c8b3c', 'e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'A talk', 'claude', '', '\x', true, 'error', NULL, NULL, NULL, '{}', 3, 486, '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00', false, 0);
INSERT INTO public.conversations (id, account, title, assistant, mode, system, archived, state, runner, lease_until, permission, allowed_tools, last_event, bytes, created_at, touched_at, drop_old_turns, idle_stops) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 'e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'A talk', 'claude', 'helper', '\x', false, 'waiting', NULL, NULL, '\x0a2439633262363931642d366266322d346535322d383932652d66346164343534646333653412190a0963616c6c5f31325f3012037061791a077b226e223a317d1a03010203', '{}', 11, 1332, '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00', false, 0);
INSERT INTO public.credit_charges (account, day, credit, cost_micros) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-25', 'expired', 5450);
INSERT INTO public.credits (account, cost_micros, spent_micros, added_at, expires_at, revoked_at, id, reason, in_flight) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 500000, 0, '2026-10-25 22:00:00+00', NULL, NULL, 'bought', '', NULL);
INSERT INTO public.credits (account, cost_micros, spent_micros, added_at, expires_at, revoked_at, id, reason, in_flight) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 7000, 0, '2026-10-25 22:00:00+00', '2026-12-01 00:00:00+00', NULL, 'expires', '', NULL);
INSERT INTO public.credits (account, cost_micros, spent_micros, added_at, expires_at, revoked_at, id, reason, in_flight) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 9000, 0, '2026-10-25 22:00:00+00', NULL, '2026-10-25 22:00:00+00', 'refunded', '', '{}');
INSERT INTO public.credits (account, cost_micros, spent_micros, added_at, expires_at, revoked_at, id, reason, in_flight) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 8000, 5450, '2026-10-25 22:00:00+00', '2026-10-25 22:10:00+00', NULL, 'expired', '', NULL);
INSERT INTO public.deleted_use (day, assistant, writer, estimated_requests, rejected_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, credit_micros) VALUES ('2026-10-25', 'claude', -1, 0, 0, 70, 30, 0, 0, 0, 0);
INSERT INTO public.events (conversation, number, event) VALUES ('81f4bab5-7ee5-44e8-ae6c-5adf3f2c8b3c', 1, '\x0801122434633338613039622d326265342d343531372d626138652d3739353736646361613939351a0608e0f7f9d6067a06636c61756465221e080112060a044c6f6f6b121212100a09696d6167652f706e671203706e67');
INSERT INTO public.events (conversation, number, event) VALUES ('81f4bab5-7ee5-44e8-ae6c-5adf3f2c8b3c', 2, '\x0802122434633338613039622d326265342d343531372d626138652d3739353736646361613939351a0608e0f7f9d6062a050a0348656c');
INSERT INTO public.events (conversation, number, event) VALUES ('81f4bab5-7ee5-44e8-ae6c-5adf3f2c8b3c', 3, '\x0803122434633338613039622d326265342d343531372d626138652d3739353736646361613939351a0608e0f7f9d6066a86020a0f50524f56494445525f4641494c45441230436c6175646520636f756c64206e6f7420616e737765723a207468652073747265616d20656e646564206561726c792e1a160a0f70726f76696465725f73746174757312033230301a1c0a1370726f76696465725f726571756573745f696412056d73675f311a330a0b7175657374696f6e5f6964122430316132636565312d393635652d373737322d393839642d6138303339326465383634311a130a09617373697374616e741206636c617564652001323f1a08083210021814380120b4012a1a0a0b636c617564652d746573741a056d73675f31220410ccb91c320508b40110343a0508b40110345206636c61756465');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, '\x0801122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6067a06636c6175646522120801120e0a0c5768617420697320e78cab3f');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 3, '\x0803122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6062a0a0a084c6f6f6b696e672e');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 2, '\x0802122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d60632050a03486d2e');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 4, '\x0804122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6063a150a0963616c6c5f31305f3212046c6f6f6b1a027b7d');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 5, '\x0805122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d60642210a0963616c6c5f31305f3212046c6f6f6b180132056120636174420510acc2e601');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 6, '\x0806122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6063a160a0963616c6c5f31305f331205627265616b1a027b7d');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 7, '\x0807122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6064a4e0a0963616c6c5f31305f331205627265616b1802220a544f4f4c5f4552524f522a12746865207368656c6620697320656d7074793212746865207368656c6620697320656d7074794204108d974f');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 9, '\x0809122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d606624210011a0708c801101418002084072a1a0a0b636c617564652d746573741a056d73675f3122041092ee46320608b8081090023a0608b8081090025206636c61756465');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 8, '\x0808122466333737663661352d383266342d346138342d613534612d3265663665646630343666621a0608e0f7f9d6062a080a0641206361742e');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 10, '\x080a122465643137373466642d636464662d346332662d626162302d6134616335303133666336331a0608e0f7f9d6067a06636c617564652209080112050a03506179');
INSERT INTO public.events (conversation, number, event) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 11, '\x080b122465643137373466642d636464662d346332662d626162302d6134616335303133666336331a0608e0f7f9d60652460a2439633262363931642d366266322d346535322d383932652d66346164343534646333653412190a0963616c6c5f31325f3012037061791a077b226e223a317d1a03010203');
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '2026-09-30', 'claude', 1, 0, 1000, 200, 0, 0, 0, 6000);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '2026-10-25', 'local', 1, 0, 500, 100, 0, 0, 0, 0);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('bd8755a0-75ca-4353-8444-7c89822afc22', '2026-10-25', 'claude', 1, 0, 7, 3, 0, 0, 0, 66);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-25', '(recorded)', 1, 0, 0, 0, 0, 0, 0, 4000);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-25', 'local', 1, 0, 500, 10, 0, 0, 0, 0);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-25', 'claude', 3, 0, 1100, 210, 0, 0, 0, 6450);
INSERT INTO public.figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '2026-10-25', 'claude', 4, 1, 350, 32, 20, 0, 0, 1530);
INSERT INTO public.grants (account, assistant, granted_at) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'claude', '2026-09-30 23:59:59+00');
INSERT INTO public.grants (account, assistant, granted_at) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'local', '2026-09-30 23:59:59+00');
INSERT INTO public.grants (account, assistant, granted_at) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', 'local', '2026-10-25 22:00:00+00');
INSERT INTO public.grants (account, assistant, granted_at) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', 'claude', '2026-10-25 22:00:00+00');
INSERT INTO public.grants (account, assistant, granted_at) VALUES ('557bb50b-c111-427f-9c7a-3fabdda06fac', 'local', '2026-10-25 22:00:00+00');
INSERT INTO public.groups (id, name, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens) VALUES ('smiths', 'smiths', 1000000, 2000000, 3000000, 4000000);
INSERT INTO public.instance (single, currency, pseudonym_key, paused, daily_cap_micros, monthly_cap_micros, default_assistants, default_daily_cost_micros, default_monthly_cost_micros, default_daily_tokens, default_monthly_tokens, default_plan, paused_assistants) VALUES (true, 'USD', '\x534543594154415956574a5a3754333647335635463634574844335a4d54365937494c34345533555a584c554b574a43525a4154', false, 200000000, 3000000000, '{local}', NULL, NULL, 9000, NULL, NULL, '{}');
INSERT INTO public.instance_use (day, assistant, writer, requests, tokens, cost_micros, held_micros) VALUES ('2026-09-30', 'claude', 1602632989945321360, 1, 1200, 6000, 0);
INSERT INTO public.instance_use (day, assistant, writer, requests, tokens, cost_micros, held_micros) VALUES ('2026-10-25', '(recorded)', 1602632989945321360, 1, 0, 4000, 0);
INSERT INTO public.instance_use (day, assistant, writer, requests, tokens, cost_micros, held_micros) VALUES ('2026-10-25', 'local', 1602632989945321360, 2, 1110, 0, 0);
INSERT INTO public.instance_use (day, assistant, writer, requests, tokens, cost_micros, held_micros) VALUES ('2026-10-25', 'claude', 3152328472133927293, 1, 110, 450, 0);
INSERT INTO public.instance_use (day, assistant, writer, requests, tokens, cost_micros, held_micros) VALUES ('2026-10-25', 'claude', 1602632989945321360, 8, 1692, 8256, 0);
INSERT INTO public.monthly_use (account, month, tokens, cost_micros, labels) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '2026-09-01', 1200, 6000, '{}');
INSERT INTO public.monthly_use (account, month, tokens, cost_micros, labels) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '2026-10-01', 600, 0, '{}');
INSERT INTO public.monthly_use (account, month, tokens, cost_micros, labels) VALUES ('bd8755a0-75ca-4353-8444-7c89822afc22', '2026-10-01', 10, 66, '{}');
INSERT INTO public.monthly_use (account, month, tokens, cost_micros, labels) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-01', 1820, 10450, '{chat,pictures}');
INSERT INTO public.monthly_use (account, month, tokens, cost_micros, labels) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '2026-10-01', 382, 1530, '{}');
INSERT INTO public.past_agreements (account, number, host, agreed_at, withdrawn_at, revoked) VALUES ('bd8755a0-75ca-4353-8444-7c89822afc22', 1, 'anthropic.test', '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00', true);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', 'ada', 'ada', 'ada', false, true, 2500000, 40000000, 200000, 5000000, NULL, NULL, NULL, '{}', '{}', NULL, NULL);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', false, true, NULL, NULL, 0, NULL, NULL, NULL, NULL, '{}', '{}', NULL, NULL);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('75272d8c-21d0-468c-8777-98faf953d0e0', 'auth0|Ä', 'Ä''; --', 'ä''; --', true, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '{}', NULL, NULL);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('bd8755a0-75ca-4353-8444-7c89822afc22', 'cleo', 'cleo', 'cleo', false, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '{}', NULL, NULL);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', 'dora', 'dora', 'dora', false, false, NULL, NULL, NULL, NULL, 'pro', '2026-11-25 00:00:00+00', 'smiths', '{}', '{}', NULL, NULL);
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('e7ff535b-8131-4409-958c-c1d0b5aceba4', 'emil', 'emil', 'emil', false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{free}', '{smiths}', '2026-10-25 22:00:00+00', '2026-10-25 23:00:00+00');
INSERT INTO public.people (account, subject, handle, handle_key, handle_given, welcomed, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, assigned_plan, assigned_until, assigned_group, claimed_plans, claimed_groups, claimed_at, claimed_until) VALUES ('557bb50b-c111-427f-9c7a-3fabdda06fac', 'spammer', 'spammer', 'spammer', false, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '{}', NULL, NULL);
INSERT INTO public.plans (id, name, assistants, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, shared_daily_cost_micros, shared_monthly_cost_micros, shared_daily_tokens, shared_monthly_tokens, max_output_tokens, modes, modes_only) VALUES ('free', 'free', '{claude}', NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, 0, '{}', false);
INSERT INTO public.plans (id, name, assistants, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens, shared_daily_cost_micros, shared_monthly_cost_micros, shared_daily_tokens, shared_monthly_tokens, max_output_tokens, modes, modes_only) VALUES ('pro', 'Pro 猫', '{claude,local}', 5000, 9000000, 800000, 7000000, 60000000, 500000000, 40000000, 300000000, 2000, '{helper}', false);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('group', 'smiths', false, '2026-10-25', 1602632989945321360, 1710, 10000, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('group', 'smiths', true, '2026-10-01', 1602632989945321360, 1710, 10000, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('plan', 'pro', false, '2026-10-25', 1602632989945321360, 1710, 10000, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('plan', 'pro', true, '2026-10-01', 1602632989945321360, 1710, 10000, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('group', 'smiths', false, '2026-10-25', 3152328472133927293, 110, 450, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('group', 'smiths', true, '2026-10-01', 3152328472133927293, 110, 450, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('plan', 'pro', false, '2026-10-25', 3152328472133927293, 110, 450, 0, 0);
INSERT INTO public.pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros) VALUES ('plan', 'pro', true, '2026-10-01', 3152328472133927293, 110, 450, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '01a2cee1-8ecd-7229-bf8c-c356ef3c62fb', '2026-09-30', 1, 0, '2026-09-30 23:59:59+00', 1000, 200, 0, 0, 0, 6000, 0, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c', '01a2cee1-8ee7-75b5-bf3b-d76e0cb11e57', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 500, 100, 0, 0, 0, 0, 0, NULL, false, 'OK', 'local', 'llama-test', 'ollama', '', '', '', '', 'chatcmpl-1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('bd8755a0-75ca-4353-8444-7c89822afc22', '01a2cee1-8eeb-767f-8fa5-6f3b54eeb87e', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 7, 3, 0, 0, 0, 66, 0, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '01a2cee1-8f18-7525-8c49-db2b856031f7', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 1000, 200, 0, 0, 0, 6000, 1000, '62ca6c05-cbc5-026d-75f7-f636ab5bbb38', false, 'OK', 'claude', 'claude-test', 'anthropic.test', 'chat', 'pro', 'smiths', '3 15 3 3.75', 'msg_1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '01a2cee1-8f1e-7707-9c3f-d0548cec064d', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 0, 0, 0, 0, 0, 4000, 4000, 'd249a597-e907-5928-529b-bafc4787a3f5', false, 'RECORDED', '(recorded)', '', '', 'pictures', 'pro', 'smiths', '', 'picture-1', 'the-operator', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '01a2cee1-8f24-7807-ad34-904ce13a3d53', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 500, 10, 0, 0, 0, 0, 0, NULL, false, 'OK', 'local', 'llama-test', 'ollama', '', 'pro', 'smiths', '', 'chatcmpl-1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '01a2cee1-8f27-75ca-a760-3a4dec261c35', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 0, 0, 0, 0, 0, 0, 0, NULL, true, 'PROVIDER_REFUSED', 'claude', 'claude-test', 'anthropic.test', '', 'pro', 'smiths', '3 15 3 3.75', '', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '01a2cee1-8f5f-7864-8943-04201a1b2711', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 100, 10, 0, 0, 0, 450, 450, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', 'pro', 'smiths', '3 15 3 3.75', 'msg_1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '01a2cee1-965e-7772-989d-a80392de8641', '2026-10-25', 1, 1, '2026-10-25 22:00:00+00', 50, 2, 20, 0, 0, 180, 0, NULL, false, 'PROVIDER_FAILED', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', NULL, NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '01a2cee1-966f-7e47-be2e-146f1560a7c0', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 100, 10, 0, 0, 0, 450, 0, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', 'e4635961-294b-62ae-f804-fc5d44fd49d1', '732084c5-4e4c-31bd-8858-9491d64d3020', 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '01a2cee1-9686-70bb-a6d3-e88df944d20b', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 100, 10, 0, 0, 0, 450, 0, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', 'a0d49d91-5a75-97a9-07bb-35db5604380c', NULL, 0, 0);
INSERT INTO public.questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, request_key, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by, prefix_key, opening_key, audio_tokens, audio_seconds) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '01a2cee1-968d-7f15-a989-fb9e04798b6d', '2026-10-25', 1, 0, '2026-10-25 22:00:00+00', 100, 10, 0, 0, 0, 450, 0, NULL, false, 'OK', 'claude', 'claude-test', 'anthropic.test', '', '', '', '3 15 3 3.75', 'msg_1', '', 'a8597c93-af7b-dfa3-bb8e-990b43d4a809', NULL, 0, 0);
INSERT INTO public.refusals (account, day, reason, scope, limit_name, count, first_at, last_at) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '2026-10-25', 'PROVIDER_REFUSED', '', '', 1, '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00');
INSERT INTO public.refusals (account, day, reason, scope, limit_name, count, first_at, last_at) VALUES ('e7ff535b-8131-4409-958c-c1d0b5aceba4', '2026-10-25', 'LIMIT_REACHED', 'person', 'daily_tokens', 1, '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00');
INSERT INTO public.refusals (account, day, reason, scope, limit_name, count, first_at, last_at) VALUES ('e5b60634-6dbe-434f-8e75-c74fcfc4cfdd', '2026-10-25', 'PROVIDER_FAILED', '', '', 1, '2026-10-25 22:00:00+00', '2026-10-25 22:00:00+00');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 0, 1, '\x12583a0e616e7468726f7069632e746573742a460a09616e7468726f70696312397b227369676e6174757265223a227369676e6564222c227468696e6b696e67223a22486d2e222c2274797065223a227468696e6b696e67227d120a0a084c6f6f6b696e672e12171a150a0963616c6c5f31305f3212046c6f6f6b1a027b7d12181a160a0963616c6c5f31305f331205627265616b1a027b7d');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 0, 0, '\x0a9b010802');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 1, 1, '\x121422120a0963616c6c5f31305f3212056120636174');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 1, 2, '\x122322210a0963616c6c5f31305f331212746865207368656c6620697320656d7074791801');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 1, 0, '\x0a3d0801');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 2, 1, '\x12080a0641206361742e');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 1, 2, 0, '\x0a0c0802');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 10, 0, 1, '\x121b1a190a0963616c6c5f31325f3012037061791a077b226e223a317d');
INSERT INTO public.result_parts (conversation, first_event, message, part, data) VALUES ('fe253289-7080-48b2-a5bd-f958ec7f9539', 10, 0, 0, '\x0a1f0802');
INSERT INTO public.sealed_reasoning (account, id, expires_at, sealed) VALUES ('1c9c37d2-2376-473c-b22a-ebd327d0414f', '52e6ce48-fec1-8bc9-bfec-bd6ab977232b', '2026-10-26 21:00:00+00', '\x25474322b87e3a2e14cd4257e7302da27a824260190c3e3c6383e87cc05e952411de738631dd4b72ebab49b5aaa4296df91758e9d7c715c50bbc2fff83f3fea398dfc2f74bc9adab90eea12bd19262ec7bfed137d4c0f87e2321e7aab50e865bee7d26dbe16b5d066e733c0c8f786c36f1e8faf44c01921512c525afdff675f675ecb5767d7dc68c41256bc43581dab7f08dd18548baa2fd22cadc7b922516bdb88f821eb92fd1597ff413e7957b0dcb42fead860d3ace46b2cfcb5903bacf0492fbe5e029738c789c60e21a5dbc9024a2819376cfc5d9382c0e57dc8ba08027cbb401f8c6dc037ab5621e3a5f179d16174529190bd6cc2833f089cc');
INSERT INTO public.stipend_migrations (id, version_id, is_applied, tstamp) VALUES (1, 0, true, '2027-01-01 01:33:38.287005');
INSERT INTO public.stipend_migrations (id, version_id, is_applied, tstamp) VALUES (2, 1, true, '2027-01-01 01:33:38.292649');
INSERT INTO public.stipend_migrations (id, version_id, is_applied, tstamp) VALUES (3, 2, true, '2027-01-01 01:33:38.311136');
SELECT pg_catalog.setval('public.past_agreements_number_seq', 1, true);
SELECT pg_catalog.setval('public.stipend_migrations_id_seq', 3, true);
ALTER TABLE ONLY public.agreements
    ADD CONSTRAINT agreements_pkey PRIMARY KEY (account, host);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.allowances
    ADD CONSTRAINT allowances_pkey PRIMARY KEY (assistant);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.credit_charges
    ADD CONSTRAINT credit_charges_pkey PRIMARY KEY (account, day, credit);
ALTER TABLE ONLY public.credits
    ADD CONSTRAINT credits_pkey PRIMARY KEY (account, id);
ALTER TABLE ONLY public.deleted_use
    ADD CONSTRAINT deleted_use_pkey PRIMARY KEY (day, assistant, writer);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (conversation, number);
ALTER TABLE ONLY public.figures
    ADD CONSTRAINT figures_pkey PRIMARY KEY (account, day, assistant);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (account, assistant);
ALTER TABLE ONLY public.groups
    ADD CONSTRAINT groups_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.instance
    ADD CONSTRAINT instance_pkey PRIMARY KEY (single);
ALTER TABLE ONLY public.instance_use
    ADD CONSTRAINT instance_use_pkey PRIMARY KEY (day, assistant, writer);
ALTER TABLE ONLY public.lapsed_holds
    ADD CONSTRAINT lapsed_holds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.monthly_use
    ADD CONSTRAINT monthly_use_pkey PRIMARY KEY (account, month);
ALTER TABLE ONLY public.past_agreements
    ADD CONSTRAINT past_agreements_pkey PRIMARY KEY (account, number);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (account);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_subject_key UNIQUE (subject);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT plans_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pool_use
    ADD CONSTRAINT pool_use_pkey PRIMARY KEY (kind, pool, monthly, start, writer);
ALTER TABLE ONLY public.questions
    ADD CONSTRAINT questions_pkey PRIMARY KEY (account, day, id) INCLUDE (prefix_key, opening_key, input_tokens);
ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_pkey PRIMARY KEY (account, day, reason, scope, limit_name);
ALTER TABLE ONLY public.result_parts
    ADD CONSTRAINT result_parts_pkey PRIMARY KEY (conversation, first_event, message, part);
ALTER TABLE ONLY public.sealed_reasoning
    ADD CONSTRAINT sealed_reasoning_pkey PRIMARY KEY (account, id);
ALTER TABLE ONLY public.stipend_migrations
    ADD CONSTRAINT stipend_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.conversation_turns
    ADD CONSTRAINT turns_conversation_request_id_key UNIQUE (conversation, request_id);
ALTER TABLE ONLY public.conversation_turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (conversation, first_event);
ALTER TABLE ONLY public.waiters
    ADD CONSTRAINT waiters_pkey PRIMARY KEY (account, id);
ALTER TABLE ONLY public.writers
    ADD CONSTRAINT writers_pkey PRIMARY KEY (writer);
CREATE INDEX alerts_by_account ON public.alerts USING btree (account) WHERE (account IS NOT NULL);
CREATE INDEX alerts_by_time ON public.alerts USING btree (raised_at, id);
CREATE INDEX alerts_due ON public.alerts USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX conversations_by_account ON public.conversations USING btree (account);
CREATE INDEX conversations_thinking ON public.conversations USING btree (id) WHERE (state = 'thinking'::text);
CREATE INDEX credits_by_expiry ON public.credits USING btree (account, COALESCE(expires_at, 'infinity'::timestamp with time zone));
CREATE INDEX figures_by_day ON public.figures USING brin (day) WITH (autosummarize='on');
CREATE INDEX holds_by_account ON public.holds USING btree (account);
CREATE INDEX holds_of_v1 ON public.holds USING btree (day) WHERE (admitted_at IS NULL);
CREATE INDEX monthly_use_by_month ON public.monthly_use USING brin (month) WITH (autosummarize='on', pages_per_range='32');
CREATE INDEX people_by_group ON public.people USING btree (assigned_group) WHERE (assigned_group IS NOT NULL);
CREATE INDEX people_by_handle ON public.people USING btree (handle_key, account);
CREATE INDEX people_by_plan ON public.people USING btree (assigned_plan) WHERE (assigned_plan IS NOT NULL);
CREATE INDEX people_with_limits ON public.people USING btree (account) WHERE (COALESCE(daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens) IS NOT NULL);
CREATE INDEX questions_by_day ON public.questions USING btree (day, id);
CREATE INDEX questions_by_request ON public.questions USING btree (account, request_key) WHERE (request_key IS NOT NULL);
CREATE INDEX refusals_by_day ON public.refusals USING brin (day) WITH (autosummarize='on');
CREATE INDEX sealed_reasoning_by_expiry ON public.sealed_reasoning USING btree (expires_at);
CREATE INDEX waiters_for_pools ON public.waiters USING btree (id) WHERE (scope <> 'person'::text);
CREATE TRIGGER end_agreement_for_v1 AFTER DELETE ON public.agreements FOR EACH ROW WHEN ((current_setting('stipend.after_v1'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION public.end_agreement_for_v1();
CREATE TRIGGER fence_v1 BEFORE INSERT ON public.holds FOR EACH ROW WHEN (((new.admitted_at IS NULL) AND (new.tokens > 0))) EXECUTE FUNCTION public.fence_v1();
CREATE TRIGGER lapse_for_v1 BEFORE INSERT ON public.lapsed_holds FOR EACH ROW WHEN ((new.admitted_at IS NULL)) EXECUTE FUNCTION public.lapse_for_v1();
CREATE TRIGGER log_for_v1 AFTER INSERT OR UPDATE ON public.figures FOR EACH ROW WHEN ((current_setting('stipend.after_v1'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION public.log_for_v1();
CREATE TRIGGER note_hold_for_v1 AFTER DELETE ON public.holds FOR EACH ROW WHEN ((current_setting('stipend.after_v1'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION public.note_hold_for_v1();
CREATE TRIGGER save_whole_result INSTEAD OF UPDATE ON public.turns FOR EACH ROW EXECUTE FUNCTION public.save_whole_result();
ALTER TABLE ONLY public.agreements
    ADD CONSTRAINT agreements_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.credit_charges
    ADD CONSTRAINT credit_charges_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.credits
    ADD CONSTRAINT credits_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_conversation_fkey FOREIGN KEY (conversation) REFERENCES public.conversations(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.figures
    ADD CONSTRAINT figures_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.holds
    ADD CONSTRAINT holds_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE SET NULL;
ALTER TABLE ONLY public.instance
    ADD CONSTRAINT instance_default_plan_fkey FOREIGN KEY (default_plan) REFERENCES public.plans(id);
ALTER TABLE ONLY public.lapsed_holds
    ADD CONSTRAINT lapsed_holds_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE SET NULL;
ALTER TABLE ONLY public.monthly_use
    ADD CONSTRAINT monthly_use_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.past_agreements
    ADD CONSTRAINT past_agreements_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_assigned_group_fkey FOREIGN KEY (assigned_group) REFERENCES public.groups(id);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_assigned_plan_fkey FOREIGN KEY (assigned_plan) REFERENCES public.plans(id);
ALTER TABLE ONLY public.questions
    ADD CONSTRAINT questions_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.result_parts
    ADD CONSTRAINT result_parts_conversation_first_event_fkey FOREIGN KEY (conversation, first_event) REFERENCES public.conversation_turns(conversation, first_event) ON DELETE CASCADE;
ALTER TABLE ONLY public.sealed_reasoning
    ADD CONSTRAINT sealed_reasoning_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
ALTER TABLE ONLY public.conversation_turns
    ADD CONSTRAINT turns_conversation_fkey FOREIGN KEY (conversation) REFERENCES public.conversations(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.waiters
    ADD CONSTRAINT waiters_account_fkey FOREIGN KEY (account) REFERENCES public.people(account) ON DELETE CASCADE;
