"""Searches every table of an installation, whichever there are."""


async def tables_with(tw, *texts):
    """By text, the tables that have it in some column, as text or as bytes."""
    tables = await tw.sql(
        """SELECT relname FROM pg_class WHERE relnamespace = current_schema::regnamespace
        AND relkind IN ('r', 'p') AND NOT relispartition"""
    )
    search = " UNION ALL ".join(
        f"""SELECT text, '{table}' FROM unnest($1::text[]) text WHERE EXISTS (
            SELECT FROM {table} r WHERE strpos(r::text, text) > 0
            OR strpos(r::text, encode(convert_to(text, 'UTF8'), 'hex')) > 0)"""
        for (table,) in tables
    )
    found = {}
    for text, table in await tw.sql(search, texts):
        found.setdefault(text, set()).add(table)
    return found
