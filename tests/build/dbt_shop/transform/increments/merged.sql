{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id', merge_update_columns=['amount', 'batch']) }}
select id, kind, amount, batch from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
