{{ config(materialized='incremental') }}
select id, amount, batch from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
