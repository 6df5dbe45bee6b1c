steps:
  - script: "for (const row of message.rows) row.seen = (row.seen ?? 0) + 1; return message;"
  - script: "for (const row of message.rows) row.seen = (row.seen ?? 0) + 1; return message;"
  - script: "for (const row of message.rows) row.seen = (row.seen ?? 0) + 1; return message;"
  - script: "for (const row of message.rows) row.seen = (row.seen ?? 0) + 1; return message;"
  - script: "for (const row of message.rows) row.seen = (row.seen ?? 0) + 1; return message;"
