-- The answers in the order in which a clinic should work through them. `notes` holds what Python
-- found of the children who are reviewed, or were on the previous list.
{% set was_listed = "coalesce(was_listed, false)" if previous else "false" %}
WITH placed AS (
    SELECT
        *,
        CASE
            WHEN has_died THEN 'dead'
            WHEN age >= {{ adult_age + hand_over_years }} AND NOT {{ was_listed }} THEN 'adult'
            WHEN last_seen < {{ today }} - {{ WINDOW }} THEN 'long_gone'
        END AS absence,
        {{ "coalesce(status IS NOT NULL AND since_review IS NULL, false)" if reviews else "false" }} AS is_settled,
        has_emergency AND absence IS NULL AND NOT is_settled AS urgent,
        {{ "coalesce(is_settled AND is_late, false)" if reviews else "false" }}
            AND absence IS NULL AND NOT is_diagnosed AS is_overdue,
        urgent OR is_overdue OR (flagged AND absence IS NULL AND NOT is_settled AND NOT is_diagnosed)
            AS on_list,
        CASE
            WHEN is_overdue THEN 'overdue'
            -- With no time given, an age is that at the last visit, and the child has grown since.
            WHEN on_list AND age{{ " + greatest(%s - last_seen, 0) / %s" % (today, YEAR) if not at }} >= {{ adult_age }}
                THEN 'hand_over'
            WHEN absence = 'long_gone' AND age >= {{ adult_age }} THEN 'adult'
            WHEN absence IS NOT NULL THEN absence
{% if reviews %}
            WHEN is_settled THEN status
{% endif %}
            WHEN is_diagnosed THEN 'diagnosed'
            WHEN age >= {{ adult_age }} THEN 'adult'
        END AS standing,
        CASE
            WHEN NOT on_list THEN CASE WHEN {{ was_listed }} THEN 'dropped' END
{% if reviews %}
            WHEN since_review IS NOT NULL THEN 'reopened'
{% endif %}
            WHEN standing IN ('overdue', 'hand_over') THEN standing
{% if previous %}
            WHEN NOT {{ was_listed }} THEN 'new'
            WHEN NOT list_has_all(previous_alerts, list_intersect(string_split(alerts, ';'), {{ urgent_kinds }}))
                THEN 'risen'
            WHEN risk * (1 - previous_risk) >= {{ risen }} * previous_risk * (1 - risk)
                AND risk > previous_risk THEN 'risen'
{% endif %}
        END AS change
    FROM {{ answers }}
{% if notes %}
    LEFT JOIN {{ notes }} USING (subject_id)
{% endif %}
{% if previous %}
    LEFT JOIN (SELECT subject_id, previous_risk, previous_alerts, was_listed FROM {{ previous }})
        USING (subject_id)
{% endif %}
),

written AS (
    SELECT
        subject_id,
        risk,
        flagged,
        category_1,
        category_2,
        {{ "nullif(alerts, '')" if is_csv else "alerts" }} AS alerts,
        round(age, 2) AS age,
        urgent,
        on_list,
        standing,
        make_timestamp((last_seen * 1e6)::BIGINT)::DATE AS last_seen,
{% if notes %}
        change,
{% endif %}
{% if previous %}
        previous_risk,
        CASE WHEN change = 'dropped' THEN coalesce(replace(standing, '_', ' '), why_lower) END
            AS why_dropped,
{% endif %}
{% if reviews %}
        since_review,
        review,
        review_covers,
{% endif %}
        reasons,
        -- The twin of `Shown` in reviews.py.
        CASE WHEN flagged OR has_emergency OR on_list THEN concat_ws(
            ';',
            coalesce(make_timestamp((last_seen * 1e6)::BIGINT)::DATE::VARCHAR, ''),
            printf('%.6g', risk),
            nullif(alerts, ''),
{% for names in findings %}
            {{ names }},
{% endfor %}
            NULL
        ) END AS evidence,
        CASE
            WHEN urgent THEN 0
            WHEN on_list AND change IS NOT NULL THEN 1
            WHEN change = 'dropped' THEN 3
            WHEN on_list THEN 2
            WHEN absence IS NOT NULL OR age >= {{ adult_age }} THEN 6
            WHEN is_settled THEN 5
            ELSE 4
        END::TINYINT AS place
    FROM placed
{% if previous %}

    UNION ALL BY NAME

    SELECT
        subject_id, false AS flagged, {{ "NULL" if is_csv else "''" }} AS alerts, false AS urgent,
        false AS on_list, 'not_in_records' AS standing, 'dropped' AS change, previous_risk,
        'not in the records' AS why_dropped, 3::TINYINT AS place
    FROM {{ previous }}
    ANTI JOIN {{ found }} USING (subject_id)
    WHERE was_listed
{% endif %}
)

SELECT * EXCLUDE (place){{ " REPLACE (%s AS subject_id)" % as_text if is_csv }}

FROM written
ORDER BY place, risk DESC NULLS FIRST, written.subject_id
