# Run "sqlc generate" in this folder.
version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: query.sql
    gen:
      go: {package: sqldb, out: sqldb}
  - engine: postgresql
    schema: schema.sql
    queries: query.sql
    gen:
      go: {package: pgxdb, out: pgxdb, sql_package: pgx/v5}
