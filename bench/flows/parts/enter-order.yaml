# Input: {id, password, index}. Adds one order in Django's admin, and logs in first if Django asks for it.
steps:
  - browser: {open: "http://127.0.0.1:18088/admin/shop/order/add/"}
  - if: message.value.includes('/login/')
    block:
      - browser: {fill: {"#id_username": robot, "#id_password": "{{ input.password }}"}}
      - browser: {click: "[type=submit]"}
  - browser:
      fill:
        "#id_number": "{{ input.id }}-{{ input.index }}"
        "#id_product": "Product {{ input.index }}"
        "#id_quantity": "{{ input.index + 1 }}"
  - browser: {select: {"#id_shipping": By air}}
  - browser: {click: "[name=_save]"}
  - browser: {read: ".messagelist .success a"}
  - message: "{{ message.value }}"
