"""Readers for the exports of specific services: surveys, bibliographic databases, chats and social media."""
