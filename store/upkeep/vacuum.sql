-- name: count_rows
SELECT pg_stat_get_dead_tuples('fires'::regclass) AS dead,
    pg_stat_get_live_tuples('fires'::regclass) AS live;
