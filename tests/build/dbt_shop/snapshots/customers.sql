{% snapshot by_time %}
{{ config(target_schema='history', unique_key='id', strategy='timestamp', updated_at='seen', invalidate_hard_deletes=true) }}
select id, name, seen from {{ ref('customers') }}
{% endsnapshot %}

{% snapshot by_check %}
{{ config(unique_key="id || '-' || joined", strategy='check', check_cols=['name', 'vip']) }}
select id, joined, name, vip, credit from {{ ref('customers') }}
{% endsnapshot %}

{% snapshot by_all %}
{{ config(unique_key='id', strategy='check', check_cols='all', updated_at='seen') }}
select id, score, seen {% if var('wide', false) %}, postcode{% endif %} from {{ ref('customers') }}
{% endsnapshot %}
