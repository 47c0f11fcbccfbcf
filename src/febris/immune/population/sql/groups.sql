-- Each patient's commonest value of a column, whatever its letter case. DuckDB only.
WITH counted AS (
    SELECT subject_id, lower(trim(text)) AS spelling, min(trim(text)) AS value, count(*) AS n
    FROM ({{ given }}) AS given(subject_id, text)
    WHERE trim(text) <> ''
    GROUP BY 1, 2
),

chosen AS (
    SELECT subject_id, min(value) OVER (PARTITION BY spelling) AS value
    FROM counted
    QUALIFY row_number() OVER (PARTITION BY subject_id ORDER BY n DESC, spelling) = 1
)

SELECT subject_id, coalesce(chosen.value, '{{ unknown }}') AS value
FROM {{ everyone }}
LEFT JOIN chosen USING (subject_id)
