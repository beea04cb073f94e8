-- Dead letters by cause, and the replays and discards that the dashboard carries out in steps.

-- What an error says, without what differs from one fire to the next. Of a traceback, that is the
-- last exception, and of a command's output the last line that is not indented. An HTTP status is
-- the one number that tells causes apart, so it is put in front.
CREATE FUNCTION wording_of(error text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    words text COLLATE "C" := coalesce(error, '');
    status text;
BEGIN
    IF strpos(words, ' |   File "') > 0 THEN  -- the margins of an exception group
        words := regexp_replace(words, '^ +(?:\| |\+.*\n?)', '', 'gn');
    END IF;
    IF strpos(words, E'\n  File "') > 0 THEN
        words := regexp_replace(split_part(words, E'\n  File "', -1), '^[^\n]*(?:\n [^\n]*)*', '');
    ELSIF words ~ '^(?:exited with status|died of signal) \d+\n' THEN
        words := regexp_replace(words, '^.*\n(?=\S)', '');
    END IF;
    words := left(words, 600);
    status := right(substring(words FROM '(?i)(?:http|status|status.code)\W{1,3}[1-5]\d\d\M'), 3);
    -- Words with a digit, mail addresses, and ids that happen to have no digit.
    words := regexp_replace(
        words, '[\w.+=-]*(?:\d|@)[\w.:+=@-]*|\m[a-z]+_[a-z]*[A-Z]\w*|\m[a-f]{6,}\M', '#', 'g');
    -- The words of times and durations, and lists of any length.
    words := regexp_replace(words,
        '(?:\m(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec),? +)*#'
        '(?:[\s,/''"]*(?:#|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M|ms|s|min|h|d'
        '|(?:second|minute|hour|day)s?)\M))*', '#', 'g');
    RETURN coalesce(status, '') || left(btrim(words, E' \n'), 200);
END $$;

CREATE FUNCTION cause_of(tenant text, task text, host text, error_code text, error text)
RETURNS uuid IMMUTABLE RETURN encode(substring(sha256(convert_to(
    concat_ws(' ', tenant, task, host, quote_nullable(error_code), wording_of(error)), 'UTF8'
)) FOR 16), 'hex')::uuid;

DROP INDEX dead_letters_by_job;
ALTER TABLE dead_letters ADD COLUMN host text COLLATE "C" NOT NULL DEFAULT '';  -- of a webhook
UPDATE dead_letters d
SET host = coalesce((SELECT split_part(lane, ' ', 3) FROM jobs WHERE id = d.job_id), '')
WHERE task = 'webhook';
ALTER TABLE dead_letters ADD COLUMN cause uuid NOT NULL
    GENERATED ALWAYS AS (cause_of(tenant, task, host, error_code, error)) STORED;
CREATE INDEX dead_letters_by_job ON dead_letters (job_id, failed_at, fire_id);
CREATE INDEX dead_letters_by_cause ON dead_letters (cause, failed_at, fire_id);

-- A cause has as many dead letters as its rows add up to. Mostly it has one row.
CREATE TABLE causes (
    cause       uuid NOT NULL,
    letters     bigint NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    task        text COLLATE "C" NOT NULL,
    code_digest text COLLATE "C"  -- rows that add up to nothing may outlast an erase
) WITH (autovacuum_vacuum_scale_factor = 0.02);
INSERT INTO causes
SELECT cause, count(*), tenant, task, digest_of(error_code) FROM dead_letters
GROUP BY cause, tenant, task, error_code;
CREATE INDEX causes_by_id ON causes (cause);
-- `uuid_send` keeps a statement that names a cause from this index.
CREATE INDEX causes_by_size ON causes (tenant, letters, uuid_send(cause));

-- Merges a statement's changes with those of the causes' rows that nobody has locked. So it never
-- waits, however many nodes record the same failure at once.
CREATE FUNCTION count_causes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    added text := 'SELECT cause, 1, tenant, task, error_code FROM added';
    removed text := 'SELECT cause, -1, tenant, task, error_code FROM removed';
BEGIN
    EXECUTE format($sql$
        WITH changes AS MATERIALIZED (
            SELECT cause, sum(change) AS letters, tenant, task, %1$I.digest_of(error_code)
            FROM (%2$s) AS changed (cause, change, tenant, task, error_code)
            GROUP BY cause, tenant, task, error_code
        ), merged AS (
            DELETE FROM %1$I.causes WHERE ctid = ANY (ARRAY(
                SELECT free.ctid FROM changes, LATERAL (
                    SELECT ctid FROM %1$I.causes WHERE cause = changes.cause
                    FOR UPDATE SKIP LOCKED) free))
            RETURNING *
        )
        INSERT INTO %1$I.causes
        SELECT cause, sum(letters), tenant, task, code_digest
        FROM (TABLE merged UNION ALL TABLE changes) both_kinds
        GROUP BY cause, tenant, task, code_digest HAVING sum(letters) <> 0$sql$,
        TG_TABLE_SCHEMA,
        CASE TG_OP WHEN 'INSERT' THEN added WHEN 'DELETE' THEN removed
                   ELSE added || ' UNION ALL ' || removed END);
    RETURN NULL;
END $$;
CREATE TRIGGER count_added AFTER INSERT ON dead_letters REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION count_causes();
CREATE TRIGGER count_removed AFTER DELETE ON dead_letters REFERENCING OLD TABLE AS removed
    EXECUTE FUNCTION count_causes();
CREATE TRIGGER count_changed AFTER UPDATE ON dead_letters
    REFERENCING OLD TABLE AS removed NEW TABLE AS added EXECUTE FUNCTION count_causes();

-- A replay or a discard. Each step commits together with its row, so any node can take the next.
CREATE TABLE letter_actions (
    id         uuid PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at   timestamptz,  -- of its steps
    confirmed  integer NOT NULL,
    taken      integer NOT NULL DEFAULT 0,
    cancelled  integer NOT NULL DEFAULT 0,  -- left, since their job is
    occupied   integer NOT NULL DEFAULT 0,  -- left, since their job has a fire for that time again
    tenant     text COLLATE "C" NOT NULL,
    key_id     text COLLATE "C" NOT NULL,
    kind       text NOT NULL,
    stopped    text,  -- why, if it did not reach its end
    rest       text,  -- JSON. It can name jobs, so it goes with the last step
    CHECK ((rest IS NULL) = (ended_at IS NOT NULL))
) WITH (fillfactor = 70);
CREATE INDEX letter_actions_by_tenant ON letter_actions (tenant, created_at);
CREATE INDEX letter_actions_unended ON letter_actions (created_at) WHERE ended_at IS NULL;

-- The fires that one step has replayed, and how many were in each state at the last look.
CREATE TABLE replay_parts (
    action_id uuid,
    part      integer,
    looked_at timestamptz NOT NULL DEFAULT now(),
    is_over   boolean NOT NULL DEFAULT false,
    states    text[] NOT NULL,
    counts    integer[] NOT NULL,
    PRIMARY KEY (action_id, part)
) WITH (fillfactor = 50);

CREATE TABLE replayed_fires (
    action_id     uuid NOT NULL,
    fire_id       uuid NOT NULL,
    job_id        uuid NOT NULL,
    scheduled_for timestamptz NOT NULL,
    due_at        timestamptz NOT NULL,
    part          integer NOT NULL
);
CREATE INDEX replayed_fires_by_part ON replayed_fires (action_id, part);
CREATE INDEX replayed_fires_by_job ON replayed_fires (job_id);
