-- Each result's verdict on each finding: 1 beyond the limit, 0 within it, and -1 where it is left
-- open. The twin of child/results.py.
{% set sample = "child, code, observed, ago, age, amount, comparator, word, is_doubtful" %}
WITH banded AS (
    SELECT
        results.*,
        present_slot,
        absent_slot,
        for_life,
        only_abnormal,
        CASE
            WHEN instr(abnormal_if, '<' || word || '>') > 0 THEN 1
            WHEN instr(normal_if, '<' || word || '>') > 0 THEN 0
            WHEN amount IS NULL OR bound IS NULL THEN -1
            WHEN comparator IS NULL THEN CASE WHEN side * (amount - bound) > 0 THEN 1 ELSE 0 END
            WHEN (comparator LIKE '>%') = (side > 0)
                THEN CASE WHEN side * (amount - bound) >= 0 THEN 1 ELSE -1 END
            ELSE CASE WHEN side * (amount - bound) <= 0 THEN 0 ELSE -1 END
        END AS verdict,
        coalesce(side * (amount - lone_until) < 0, false) AS is_mild,
        coalesce(side * (amount - extreme) >= 0, false) AS is_extreme,
        {{ "masked_time IS NOT NULL" if has_masks else "false" }} AS is_masked
    FROM immune_hits AS results
    JOIN immune_bands AS bands ON bands.code = results.code
{% if has_masks %}
    LEFT JOIN (
        SELECT DISTINCT taken.child AS patient, masked_code, taken.observed AS masked_time
        FROM immune_hits AS taken
        JOIN immune_masks AS rules ON masked_code = taken.code
        JOIN immune_hits AS doses ON doses.child = taken.child AND doses.slot = cause_slot
        WHERE taken.observed > doses.observed
            AND taken.observed <= doses.{{ "ended" if has_implied else "observed" }} + tail_time
    ) AS masked ON patient = child AND masked_code = results.code AND masked_time = observed
{% endif %}
    WHERE observed IS NOT NULL AND coalesce(age >= from_age AND age < to_age, true)
),

-- With no age, every band must agree. A doubtful or masked value is never taken as normal.
judged AS (
    SELECT
        {{ sample }}, present_slot, absent_slot,
        CASE
            WHEN min(verdict) < max(verdict) THEN -1
            WHEN min(verdict) = 0 AND (is_doubtful OR bool_or(is_masked)) THEN -1
            ELSE min(verdict)
        END AS verdict,
        bool_or(is_mild) AS is_mild,
        bool_and(is_extreme) AS is_extreme,
        bool_or(is_current) AS holds,
        bool_or(for_life) OR ago <= {{ WINDOW }} AS is_current
    FROM banded
    GROUP BY {{ sample }}, present_slot, absent_slot
    HAVING min(verdict) = 1 OR NOT bool_or(only_abnormal)
),

{% set repeated = "CASE WHEN verdict = 1 AND ago <= %s THEN observed END" % WINDOW %}
ordered AS (
    SELECT
        *,
        coalesce(max(CASE WHEN verdict = 0 THEN observed END) OVER series, -1e18) AS last_normal,
        coalesce(max(CASE WHEN verdict <> 0 THEN observed END) OVER series, -1e18) AS last_other,
        coalesce(
            max({{ repeated }}) OVER series - min({{ repeated }}) OVER series >= {{ CONFIRMED_AFTER }},
            false
        ) AS is_repeated
    FROM judged
    WINDOW series AS (PARTITION BY child, code, present_slot)
)

SELECT
    *,
    coalesce(max(
        CASE WHEN verdict = 0 AND floor(observed / {{ DAY }}) < floor(last_normal / {{ DAY }}) THEN observed END
    ) OVER (PARTITION BY child, code, present_slot), -1e18) AS normal_before
FROM ordered
