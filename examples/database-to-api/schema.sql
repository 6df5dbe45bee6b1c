create table invoices (
  id bigint primary key,
  customer text not null,
  total numeric(12, 2) not null,
  status text not null default 'pending',
  cause text
);
