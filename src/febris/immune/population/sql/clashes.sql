-- Patients whose newest result of a test is given twice and differently, or is so high a count that
-- it may be in cells/µL. The twin of `_clashes` and `_unlikely_counts` in events/unread.py.
WITH results AS (
    SELECT
        child,
        code,
        observed,
        min(amount) AS low,
        max(amount) AS high,
        observed = max(observed) OVER (PARTITION BY child, code) AS is_newest,
        observed = max(CASE WHEN max(amount) IS NOT NULL THEN observed END)
            OVER (PARTITION BY child, code) AS is_newest_value
    FROM immune_coded AS coded
    JOIN {{ patients }} AS patients ON patients.subject_id = coded.subject_id
    WHERE {{ is_checked }} AND known <= cutoff
    GROUP BY child, code, observed
)

SELECT child
FROM results
WHERE {{ is_decisive }} AND is_newest AND high > {{ unread.CLASHING_FACTOR }} * low AND high - low > {{ amount }}
UNION ALL
SELECT parts.child
FROM results AS parts
JOIN immune_parts AS rules ON rules.part = parts.code
LEFT JOIN results AS wholes
    ON wholes.child = parts.child AND wholes.code = whole AND wholes.observed = parts.observed
WHERE parts.is_newest_value AND parts.high > greatest(most, coalesce(wholes.high, 0e0))
