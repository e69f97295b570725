{{ config(materialized='table') }}

{{ date_dimension('2026-01-01', '2027-12-31', fiscal_start_month=7) }}
