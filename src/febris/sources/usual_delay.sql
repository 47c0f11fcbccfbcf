-- Results with no time of their own get the usual delay. A row that is later than its sample's first
-- is dated by its report already.
SELECT * REPLACE (if(is_undated, time + to_minutes({{ minutes }}), available_time) AS available_time)
FROM (
    SELECT *, available_time IS NULL
        AND (code <> 'culture' OR coalesce(organism, text_value, 'pending') <> 'pending')
        AND (specimen_id IS NULL OR time = min(time) OVER sample) AS is_undated
    FROM ({{ events }}) WHERE kind = 'microbiology'
    WINDOW sample AS (PARTITION BY subject_id, specimen_id)
)
