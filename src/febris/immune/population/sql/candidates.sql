-- Every patient's standing in the paper's study, with the time at which their findings are counted.
{% from "immune/population/sql/masks.sql" import age %}
WITH marked AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY subject_id ORDER BY role = 'diagnosis' DESC, dates DESC, name
        ) AS place
    FROM immune_diagnoses
),

summary AS (
    SELECT
        subject_id,
        max(CASE WHEN place = 1 THEN category END) AS category,
        min(CASE WHEN role = 'diagnosis' THEN first_time END) AS first_time,
        max(CASE WHEN role = 'diagnosis' THEN last_time END) AS last_time,
        bool_or(role <> 'secondary') AS is_suspected,
        bool_or(role = 'diagnosis') AS is_diagnosed,
        bool_or(role = 'secondary') AS is_secondary,
        bool_or(name = '{{ scid }}') AS is_scid
    FROM marked
    GROUP BY subject_id
),

standings AS (
    SELECT
        patients.subject_id,
        child,
        CASE
            WHEN label IS NOT NULL THEN label
            WHEN NOT coalesce(is_suspected, false) THEN 'control'
            WHEN NOT is_diagnosed THEN 'weak'
            WHEN NOT coalesce(floor(last_time / {{ DAY }}) > floor(first_time / {{ DAY }}), false)
                THEN 'once'
            WHEN is_scid THEN 'scid'
            WHEN is_secondary THEN 'secondary'
            ELSE 'case'
        END AS standing,
        coalesce(label_category, category) AS category,
        -- What was coded on the day of the diagnosis may be its result, so that day is left out.
        {{ "least(floor(first_time / %s) * %s - 1, label_time, cutoff)" % (DAY, DAY) if before else "cutoff" }}
            AS cutoff,
        born,
        first_unread,
        last_seen,
        is_observed,
        stated_age
    FROM immune_children AS patients
    LEFT JOIN immune_labels ON labelled = patients.subject_id
    LEFT JOIN summary ON summary.subject_id = patients.subject_id
)

SELECT *, CAST(coalesce(floor({{ age("cutoff", YEAR) }}), -1) AS BIGINT) AS age_band
FROM standings
