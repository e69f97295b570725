{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key=['kind', 'placed'], incremental_predicates=['id > 2']) }}
select kind, placed, id, batch from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
