"""The decorator, and what joins the recorder to planning and the runtime."""
