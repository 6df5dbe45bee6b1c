steps:
  - {id: order, http: {method: POST, url: "http://x/orders"}}
  - {id: receipt, http: "http://x/receipt"}
