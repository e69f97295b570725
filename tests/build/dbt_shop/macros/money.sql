{% macro dollars(column, places=2) -%}
    {{ return(adapter.dispatch('dollars')(column, places)) }}
{%- endmacro %}

{% macro default__dollars(column, places) %}({{ column }} / 100)::decimal(9, {{ places }}){% endmacro %}

{% macro days_with_orders() %}
    {% set found = run_query('select distinct placed from ' ~ ref('orders') ~ ' order by 1') %}
    {{ return(found.columns[0].values() if execute else []) }}
{% endmacro %}
