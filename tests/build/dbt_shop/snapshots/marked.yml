snapshots:
  - name: marked
    relation: ref('customers')
    config:
      unique_key: [id, joined]
      strategy: timestamp
      updated_at: seen
      hard_deletes: new_record
      dbt_valid_to_current: "timestamp '9999-12-31'"
      snapshot_meta_column_names: {dbt_valid_from: starts, dbt_valid_to: ends}
