-- The cases, or the controls, of each group who have the same risk, with how many patients of the
-- whole list stand above them and how many share that risk. DuckDB only.
WITH ranked AS (
    SELECT *, true AS is_case FROM {{ cases }}
    UNION ALL
    SELECT subject_id, risk, flagged, false FROM {{ everyone }} WHERE subject_id IN (FROM {{ controls }})
),

counted AS (
    SELECT round(ranked.risk, {{ DECIMALS }}) AS level, value, is_case, ranked.flagged, count(*) AS patients
    FROM ranked
    JOIN {{ groups }} USING (subject_id)
    GROUP BY ALL
)

SELECT
    value, is_case, flagged, patients,
    sum(patients) OVER (ORDER BY level DESC) - sum(patients) OVER (PARTITION BY level) AS above,
    sum(patients) OVER (PARTITION BY level) AS tied
FROM counted
ORDER BY level DESC, value, is_case, flagged
