-- Each code and each abnormal result, with the normal results that followed it. The twin of
-- `_abnormal` and `against_normals`.
{% set kept = "child, slot, observed, ago, is_current, age" %}
{% if not has_results %}
SELECT {{ kept }}, false AS is_result, false AS is_mild, 0 AS normals, false AS is_cleared
FROM immune_hits
WHERE slot >= 0
{% else %}
WITH normal AS (
    SELECT
        child AS patient,
        cleared_slot,
        observed,
        normal_before,
        max(observed) OVER (PARTITION BY child, cleared_slot) AS latest
    FROM immune_results AS results
    JOIN immune_clearances AS clearances ON clearances.normal_slot = results.present_slot
    WHERE verdict = 0 AND observed = last_normal
),

-- The latest normal result of any test that clears a code, and the latest of an earlier day.
later AS (
    SELECT
        patient,
        cleared_slot,
        max(latest) AS last_normal,
        max(CASE WHEN floor(observed / {{ DAY }}) < floor(latest / {{ DAY }}) THEN observed ELSE normal_before END)
            AS normal_before
    FROM normal
    GROUP BY patient, cleared_slot
),

{% set since = "CASE WHEN normal_before > observed THEN 2 WHEN last_normal > observed THEN 1 ELSE 0 END" %}
mentions AS (
    SELECT {{ kept }}, false AS is_result, false AS is_mild, {{ since }} AS normals, 1 AS needed
    FROM immune_hits
    LEFT JOIN later ON patient = child AND cleared_slot = slot
    WHERE slot >= 0
    UNION ALL
    SELECT
        child, present_slot, observed, ago, is_current, age, true, is_mild, {{ since }},
        CASE WHEN is_repeated OR is_extreme THEN 2 ELSE 1 END
    FROM immune_results
    WHERE verdict = 1
),

settled AS (
    SELECT child AS patient, cleared_slot, max(observed) AS settled_time
    FROM (
        SELECT child, cleared_slot, observed
        FROM immune_results AS results
        JOIN immune_settling AS settling ON settling.code = results.code
        GROUP BY child, cleared_slot, results.code, observed, amount, comparator, word, is_doubtful
        HAVING bool_and(verdict = 0)
    ) AS wholly_normal
    GROUP BY child, cleared_slot
)

SELECT
    {{ kept }}, is_result, is_mild,
    CASE WHEN settled_time >= observed THEN 2 ELSE mentions.normals END AS normals,
    coalesce(settled_time >= observed, false) OR mentions.normals >= needed AS is_cleared
FROM mentions
LEFT JOIN settled ON patient = child AND cleared_slot = slot
{% endif %}
