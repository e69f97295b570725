{{ config(materialized='incremental', unique_key='id') }}
select id, kind, batch{% if var('wide', false) %}, placed{% endif %} from {{ ref('stg_orders') }}
{% if is_incremental() %}where batch > (select max(batch) from {{ this }}){% endif %}
