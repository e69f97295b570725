-- depends_on: {{ ref('orders') }}
select '{{ target.name }}/{{ target.type }}/{{ this.schema }}' as built_for
{%- for day in days_with_orders() %}, date '{{ day }}' as day_{{ loop.index }}{% endfor %}
{%- for column in adapter.get_columns_in_relation(ref('customers')) if column.is_string() %}, '{{ column.name }}' as is_{{ column.name }}{% endfor %}
