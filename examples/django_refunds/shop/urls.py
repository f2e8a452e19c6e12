from django.contrib.auth.views import LoginView
from django.urls import path

from . import views

urlpatterns = [
    path("", views.cases),
    path("cases/", views.complain),
    path("cases/<uuid:case_id>/", views.decide),
    path("accounts/login/", LoginView.as_view(template_name="login.html")),
]
