-- A 0.1.0 node that was frozen during the upgrade takes ten seconds to end once it wakes. It knows
-- nothing of holds, keys and priorities, so until then it must change no job and no fire. It takes
-- this error for an outage, which sends its callers and workers to another node.
CREATE FUNCTION refuse_old_node() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE operator_intervention USING MESSAGE = 'the schema is too new for this node: upgrade it';
END $$;

-- Every node sets the last two, and a person in psql does not. Later nodes also set the first.
DO $$ DECLARE guarded text; BEGIN
    FOREACH guarded IN ARRAY '{jobs,fires}'::text[] LOOP
        EXECUTE format($sql$
            CREATE TRIGGER no_old_nodes BEFORE INSERT OR UPDATE OR DELETE ON %I FOR EACH STATEMENT
            WHEN (current_setting('tickwheel.knows_holds', true) IS DISTINCT FROM 'on'
                  AND current_setting('plan_cache_mode') = 'force_generic_plan'
                  AND current_setting('lock_timeout') = '2500ms')
            EXECUTE FUNCTION refuse_old_node()$sql$, guarded);
    END LOOP;
END $$;
