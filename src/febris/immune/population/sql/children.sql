-- One row a patient: the time at which they are assessed, and their birth. That comes from a birth
-- date, else from a dated age, else from an undated one, which holds at the cutoff.
{% set unknown = "CAST(NULL AS DOUBLE)" %}
SELECT
    subject_id,
    -- The steps that follow join and group by this, which is quicker than by text.
    {{ "monotonically_increasing_id()" if is_spark else "CAST(row_number() OVER () AS INT)" }} AS child,
    {{ at or "coalesce(max(known), 0e0)" }} AS cutoff,
    max({{ "CASE WHEN known <= %s THEN known END" % at if at else "known" }}) AS last_seen,
    max(known) IS NOT NULL AS is_observed,
{% if has_doubts %}
    least(
{% if has_births %}
        CASE WHEN min(birth) < max(birth) THEN -1e18 END,
        CASE WHEN min(CASE WHEN is_about_child{{ " AND known <= %s" % at if at }} THEN observed END) < max(birth) THEN -1e18 END,
{% endif %}
{% if has_ages %}
{% set undated_age = "CASE WHEN code = 'age' AND observed IS NULL THEN amount END" %}
        CASE WHEN max({{ undated_age }}) - min({{ undated_age }}) > {{ unread.CLASHING_YEARS }} THEN -1e18 END,
{% endif %}
        min(CASE WHEN is_unread THEN coalesce(known, -1e18) END),
        1e18
    ) AS first_unread,
{% else %}
    {{ unknown }} AS first_unread,
{% endif %}
    coalesce(
{% if has_births %}
        min(birth),
{% endif %}
{% if has_ages %}
        min(CASE WHEN code = 'age' THEN observed - amount * {{ YEAR }} END),
{% endif %}
        {{ unknown }}
    ) AS born,
    {{ "max(CASE WHEN code = 'age' THEN amount END)" if has_ages else unknown }} AS stated_age
FROM immune_coded AS coded
GROUP BY subject_id
