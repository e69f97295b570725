select code, rate * 100 as percent from {{ source('exports', 'taxes') }}
