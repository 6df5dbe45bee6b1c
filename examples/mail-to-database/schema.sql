create table notas (
  access_key char(44) primary key,
  issuer varchar(60) not null,
  total decimal(15, 2) not null,
  sender varchar(254) not null
) character set utf8mb4;
