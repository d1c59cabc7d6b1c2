"""Pass rates and run-to-run differences, straight from the result files. Usage: RUNS_FOLDER"""

import sys

import duckdb

QUERY = """
with results as (
    select recorded_at, profile_id, scenario_id, (len(contract_failures) = 0)::int as passed from read_json(?)
), paired as (
    select *, passed - lag(passed) over (partition by profile_id, scenario_id order by recorded_at) as change
    from results
)
select recorded_at, profile_id, avg(passed), count_if(change < 0), count_if(change > 0)
from paired group by all order by all
"""
for row in duckdb.execute(QUERY, [f"{sys.argv[1]}/*/results/*.json"]).fetchall():
    print(*row)
