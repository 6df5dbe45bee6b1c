import time

from django.contrib import admin
from django.forms import ModelForm
from django.http import HttpRequest

from .models import Customer, Order


@admin.register(Customer)
class CustomerAdmin(admin.ModelAdmin):
    ordering = ["name"]
    search_fields = ["name"]


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    autocomplete_fields = ["customer"]
    list_display = ["number", "product", "quantity"]
    list_per_page = 20

    def save_model(self, request: HttpRequest, order: Order, form: ModelForm, change: bool) -> None:
        order.session_key, order.saved_at = request.session.session_key, time.time()
        super().save_model(request, order, form, change)
