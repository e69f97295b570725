{{ config(materialized='incremental', unique_key='id', on_schema_change='append_new_columns') }}
select id, batch, {{ 'placed' if var('wide', false) else 'kind' }} from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
