-- The rows that were known at each patient's cutoff and can still matter.
{% from "immune/population/sql/masks.sql" import age %}
SELECT
    child,
    slot,
{% if has_results %}
    code, amount, comparator, word, is_doubtful,
{% endif %}
    {{ "ended," if has_implied }}
    observed,
    coalesce(cutoff - observed, 0e0) AS ago,
    lasting OR coalesce(observed >= cutoff - {{ WINDOW }}, true) AS is_current,
    {{ age("coalesce(observed, cutoff)", YEAR) }} AS age
FROM immune_meant AS meant
JOIN {{ patients }} AS patients ON patients.subject_id = meant.subject_id
WHERE coalesce(known <= cutoff, true)
    AND (is_kept OR coalesce(observed >= cutoff - {{ WINDOW }}, true))
