-- The warehouse's queue: one row, one parcel. The store creates its own tables.
CREATE TABLE shipments (order_id bigint NOT NULL, reference text NOT NULL);
