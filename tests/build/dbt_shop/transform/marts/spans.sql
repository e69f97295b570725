select
    id,
    {{ dbt.dateadd('month', 1, 'joined') }} as renewal,
    {{ dbt.datediff('joined', 'seen', 'day') }} as days,
    {{ dbt.datediff('joined', 'seen', 'week') }} as weeks,
    {{ dbt.last_day('joined', 'quarter') }} as quarter_end,
    {{ dbt.date_trunc('month', 'seen') }} as month,
    {{ dbt.concat(['name', "'!'"]) }} as shout,
    {{ dbt.hash('id') }} as digest,
    {{ dbt.split_part('name', "', '", 2) }} as suffix,
    {{ dbt.position("'n'", 'name') }} as first_n,
    {{ dbt.right('name', 2) }} as ending,
    cast(id as {{ dbt.type_string() }}) as a,
    cast(id as {{ dbt.type_numeric() }}) as b,
    cast(id as {{ dbt.type_float() }}) as c,
    cast(id as {{ dbt.type_int() }}) as d
from {{ ref('customers') }}
