other:
  target: dev
  outputs:
    dev: {type: duckdb, path: wrong.duckdb}
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: warehouse.duckdb, threads: 2}
