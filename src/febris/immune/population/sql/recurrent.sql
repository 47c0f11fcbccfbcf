-- The findings that follow from separate episodes of others. The twin of `_episode_starts`.
{% from "immune/population/sql/masks.sql" import fold %}
WITH repeated AS (
    -- Days are shifted so that they are positive and under a million.
    SELECT child, series, fewest, gap_days, coalesce(floor(observed / {{ DAY }}), 0) + 5e5 AS day
    FROM immune_unexplained AS mentions
    JOIN immune_series AS rules ON rules.base = mentions.slot
    -- An undated code could belong to any dated episode, so it can never be a second one.
    WHERE (observed IS NOT NULL OR fewest = 1)
        AND (for_life OR is_current)
        AND coalesce(age >= from_age AND age < to_age, is_ageless)
),

-- Sorting is the slow part, and few patients have enough codes to need it.
frequent AS (
    SELECT child, series FROM repeated GROUP BY child, series HAVING count(*) >= min(fewest)
),

-- The fold's state is the episodes so far, in millions, plus the day on which the last one began.
counted AS (
    SELECT
        child,
        series,
        floor({{ fold(
            "days",
            "0e0",
            "CASE WHEN item - state % 1e6 > gap_days THEN state - state % 1e6 + 1e6 + item ELSE state END",
            is_spark
        ) }} / 1e6) AS episodes
    FROM (
        SELECT child, series, min(gap_days) AS gap_days, array_agg(day) AS days
        FROM repeated
        SEMI JOIN frequent USING (child, series)
        GROUP BY child, series
    ) AS listed
)

SELECT child, slot
FROM counted
JOIN immune_grades AS grades ON grades.series = counted.series
WHERE counted.episodes >= grades.episodes
