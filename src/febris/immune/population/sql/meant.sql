-- The rows whose code means something. They are few, so they are set apart before any other join.
SELECT
    subject_id,
    slot,
    lasting,
    is_kept,
{% if has_results %}
    CASE WHEN slot IS NULL THEN coded.code END AS code,
    amount,
    comparator,
    word,
    is_doubtful,
{% endif %}
{% if has_implied %}
    observed AS ended,
{% endif %}
    observed,
    known
FROM immune_coded AS coded
JOIN immune_meanings AS meanings ON meanings.code = coded.code
-- A diagnosis that is marked as suspected is no cause.
WHERE NOT (is_doubtful AND coalesce(slot, 0) < 0)
{% if not is_spark %}
    -- This is tried once for each distinct code, and spares the other rows all work.
    AND list_contains({{ meant }}::VARCHAR[], coded.code)
{% endif %}
{% if has_implied %}

UNION ALL

SELECT
    subject_id,
    slot,
    lasting,
    is_kept,
{% if has_results %}
    NULL, NULL, NULL, NULL, NULL,
{% endif %}
    coalesce(ended, observed),
    observed,
    known
FROM immune_implied AS implied
JOIN immune_meanings AS meanings ON meanings.code = implied.code
{% endif %}
{% if has_globulin %}
{% set difference = "round(max(CASE WHEN code = '%s' THEN amount END) - min(CASE WHEN code = '%s' THEN amount END), 6)" % parts %}

UNION ALL

-- The twin of `ChildFile.add_results`.
SELECT
    subject_id, NULL, false, true, '{{ globulin }}', {{ difference }}, NULL, NULL, false,
    {{ "observed," if has_implied }}
    observed,
    greatest({% for part in parts %}min(CASE WHEN code = '{{ part }}' THEN known END){{ ", " if not loop.last }}{% endfor %})
FROM immune_coded
WHERE code IN {{ parts }} AND amount IS NOT NULL AND comparator IS NULL AND NOT is_doubtful
GROUP BY subject_id, observed
HAVING {{ difference }} > 0
{% endif %}
