models:
  - name: period_prices
    description: The mean price of each half-hour trading period.
    columns:
      - name: island
        description: NI is the North Island, and SI the South.
        data_tests:
          - accepted_values: {arguments: {values: [NI, SI]}}

  - name: grid_points
    description: Each grid point's island and area, with their history.

  - name: dates
    description: One row a day, with a fiscal year that starts in July.
    columns:
      - {name: date_key, data_tests: [unique, not_null]}

  - name: daily_prices
    description: The daily fact, for each version of a grid point.
    data_tests:
      - dbt_utils.unique_combination_of_columns: {arguments: {combination_of_columns: [trading_date, grid_point_id]}}
    columns:
      - name: grid_point_id
        data_tests:
          - relationships: {arguments: {to: "ref('grid_points')", field: scd_id}}
      - name: date_key
        data_tests:
          - relationships: {arguments: {to: "ref('dates')", field: date_key}, config: {severity: warn}}
      - name: mean_price
        description: Dollars per MWh.
        data_tests:
          - not_null
          - dbt_utils.accepted_range: {arguments: {min_value: 0}}

  - name: price_datamart
    description: Each grid point's day at a glance.

unit_tests:
  - name: a_spike_is_a_period_above_200
    model: price_datamart
    given:
      - input: ref('period_prices')
        rows:
          - {grid_point: HAY2201, trading_period: 1, price: 200}
          - {grid_point: HAY2201, trading_period: 2, price: 350}
    expect:
      rows:
        - {grid_point: HAY2201, mean_price: 275, dearest_period: 2, spike_periods: 1}
