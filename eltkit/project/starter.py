"""The files of a new project."""

STARTER = {
    "rules.csv": "name,mode,description\nsales,append,Daily sales from the shops\n",
    "controlfiles/sales.ctl": """\
# name    nullable  rules
sale_id   N         integer;unique
shop      N         varchar(20)
sold      N         date(%d/%m/%Y)
amount    N         decimal(9,2);range(0,)
""",
    "models/daily_sales.sql": """\
{{ config(materialized='table') }}

select sold, shop, count(*) as sales, sum(amount) as amount
from {{ ref('sales') }}
group by all
""",
    "profiles.yml": """\
project:
  target: local
  outputs:
    local:
      type: duckdb
      path: warehouse.duckdb
    prod:  # eltkit run --target prod
      type: postgres
      host: "{{ env_var('PGHOST', 'localhost') }}"
      port: "{{ env_var('PGPORT', 5432) }}"
      user: "{{ env_var('PGUSER') }}"
      password: "{{ env_var('PGPASSWORD', '') }}"
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: public
""",
    "data/incoming/sales_20260131.csv": """\
sale_id,shop,sold,amount
1,Harbour,31/01/2026,19.90
2,Harbour,31/01/2026,5.00
3,Station,31/01/2026,42.50
""",
    ".gitignore": "/data/\n/target/\n/warehouse.*\n",
}
