name: shop
version: "1.0.0"
config-version: 2
profile: shop
model-paths: [transform]
clean-targets: [target]

vars:
  floor: 1
  shop:
    kinds: [card, cash]

on-run-start:
  - create table if not exists main.trail (what varchar, n bigint)

seeds:
  shop:
    +schema: raw
    customers:
      +column_types: {postcode: varchar, credit: "decimal(9,2)"}

models:
  shop:
    +materialized: table
    staging:
      +materialized: view
      +tags: [early]
      stg_payments:
        +materialized: ephemeral
    marts:
      +schema: marts
    retired:
      +enabled: false
