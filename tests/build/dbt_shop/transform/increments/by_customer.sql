{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='customer_id') }}
select customer_id, id, batch from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
