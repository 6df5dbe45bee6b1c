from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    # Not unique, so that an order that is submitted twice shows as two rows.
    number = models.CharField(max_length=40)
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, blank=True)
    product = models.CharField(max_length=100)
    quantity = models.PositiveIntegerField()
    shipping = models.CharField(max_length=10, choices={"road": "By road", "air": "By air"}, default="road")
    urgent = models.BooleanField(default=False)
    session_key = models.CharField(max_length=40, editable=False)
    saved_at = models.FloatField(editable=False)

    def __str__(self) -> str:
        return self.number
