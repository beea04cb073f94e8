ALTER TABLE jobs
    -- `payload` is a JSON string, and the webhook sends the text within it.
    ADD COLUMN payload_is_body boolean NOT NULL DEFAULT false,
    -- Signs the webhook in place of the tenant's secrets.
    ADD COLUMN signing_secret text;
