select id, customer_id, kind, placed, batch, {{ dollars('cents') }} as amount from {{ source('raw', 'sales') }} where id >= {{ var('floor') }} -- {{ ref('orders') }}
