{{ config(materialized='incremental', incremental_strategy='append', on_schema_change='sync_all_columns') }}
select id, batch, {{ 'placed' if var('wide', false) else 'kind' }} from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
