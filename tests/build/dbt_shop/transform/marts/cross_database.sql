{% set parts = ['second', 'hour', 'day', 'week', 'month', 'quarter', 'year'] %}
with moments as (
    select timestamp '2025-01-01 23:30:00' + n * interval 17 day as moment from range(16) as steps(n)
),
dates as (
    select
        {% for part in parts %}
        {{ dbt.dateadd(part, -3, 'a.moment') }} as before_{{ part }},
        {{ dbt.datediff('a.moment', 'b.moment', part) }} as apart_{{ part }},
        {{ dbt.date_trunc(part, 'a.moment') }} as start_{{ part }},
        {% endfor %}
        {% for part in parts[3:] %}{{ dbt.last_day('a.moment', part) }} as last_{{ part }},{% endfor %}
    from moments a, moments b
    -- Going back a whole number of weeks, dbt-duckdb's datediff counts one too many.
    where a.moment <= b.moment or dayofweek(a.moment) <> dayofweek(b.moment)
),
date_digests as (select left(md5(string_agg(columns(*)::varchar, ',' order by dates::varchar)), 8) from dates),
words as (from (values (1, 'a-b-c'), (2, null), (3, 'é''x')) as given(n, word)),
texts as (
    select
        {{ dbt.concat(['word', "'!'"]) }} as joined,
        {{ dbt.hash('word') }} as hashed,
        {{ dbt.length('word') }} as counted,
        {{ dbt.position("'b'", 'word') }} as found,
        {{ dbt.replace('word', "'-'", "''") }} as replaced,
        {{ dbt.right('word', 2) }} as ending,
        {% for at in [2, 9, -1] %}{{ dbt.split_part('word', "'-'", at) }} as part_{{ loop.index }},{% endfor %}
        {{ dbt.cast_bool_to_text('n > 1') }} as told,
        {{ dbt.equals('word', 'word') }} as same,
        {{ dbt.string_literal(dbt.escape_single_quotes("o'n")) }} as quoted,
        {{ dbt.array_concat(dbt.array_append(dbt.array_construct([1, 2]), 'n'), dbt.array_construct([])) }} as listed,
        {% for type in [dbt.type_string(), dbt.type_int(), dbt.type_bigint(), dbt.type_float(), dbt.type_numeric(), dbt.type_boolean()] %}
        {{ dbt.safe_cast('n', type) }} as cast_{{ loop.index }},
        {% endfor %}
    from words
),
totals as (
    select
        {{ dbt.listagg('word', "'+'", 'order by n desc') }} as all_words,
        {{ dbt.listagg('word', "'+'", 'order by n', 2) }} as first_words,
        {{ dbt.bool_or('n > 2') }} as any_large,
        (select list(date_month order by date_month) from ({{ dbt.date_spine('month', "date '2025-01-31'", "date '2025-04-01'") }})) as spine,
        (select list(generated_number order by generated_number) from ({{ dbt.generate_series(3) }})) as series
    from words
)
from date_digests, texts, totals
