version: 2
sources:
  - name: raw
    schema: "{{ target.schema }}_raw"
    tables:
      - {name: sales, identifier: orders}
  - name: exports
    config:
      meta: {external_location: "exports/{name}.csv"}
    tables:
      - name: taxes
        columns:
          - {name: code, data_tests: [unique]}

models:
  - name: stg_orders
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: amount
        description: "{{ doc('amount') }}"
        data_tests:
          - at_least: {arguments: {floor: 0}}
      - name: customer_id
        data_tests:
          - not_null: {config: {severity: warn}}
          - relationships: {arguments: {to: "ref('customers')", field: id}}
      - name: kind
        data_tests:
          - accepted_values: {arguments: {values: "{{ var('kinds') }}"}}

unit_tests:
  - name: takings_add_up
    model: takings
    given:
      - input: ref('stg_payments')
        format: sql
        rows: select date '2025-01-01' as placed, 'card' as kind, unnest([1.5, 2.0]) as amount
    expect:
      rows:
        - {placed: 2025-01-01, card: 3.5, cash: null}
